import pickle

import numpy as np
import pytest
import torch
from torch.nn.functional import linear

from modeling.sensorimotor import _products, make_trials
from modeling.sensorimotor._gru import Recurrence, Workspace
from modeling.sensorimotor._muon import Muon
from modeling.sensorimotor.network import Network


def textbook(network, values, inputs):
    """The reference page's equations, under plain autograd."""
    (w_n, w_r, w_z), (b_n, b_r, b_z) = network.w.chunk(3), network.b.chunk(3)
    (u_r, u_z, u_n), (c_r, c_z, c_n) = network.u.chunk(3), network.c.chunk(3)
    h, logits = torch.full((len(values), len(b_n)), 0.1), []
    for senses in inputs:
        x = torch.cat([values, senses], 1)
        r = torch.sigmoid(x @ w_r.T + b_r + h @ u_r.T + c_r)
        z = torch.sigmoid(x @ w_z.T + b_z + h @ u_z.T + c_z)
        h = (1 - z) * torch.relu(x @ w_n.T + b_n + r * (h @ u_n.T + c_n)) + z * h
        logits.append(linear(h, network.readout.weight, network.readout.bias))
    return torch.stack(logits)


def network(n_units=12):
    made = Network(5, [], n_units)
    made.initialise(np.random.default_rng(0), None)
    return made


def test_gradcheck():
    torch.manual_seed(0)
    inputs, *weights = (
        torch.randn(*shape).double() for shape in [(4, 2, 3), (2, 12), (9, 3), (9, 3)]
    )
    assert torch.autograd.gradcheck(
        lambda *weights: Recurrence.apply(inputs, *weights, torch.float64, Workspace()),
        [tensor.requires_grad_() for tensor in weights],
    )


@pytest.mark.parametrize(
    ("precision", "onednn", "tolerance"),
    [(torch.float32, False, 1e-4), (torch.float32, True, 1e-4), (torch.bfloat16, False, 0.05)],
)
def test_outputs_and_gradients_equal_the_equations(precision, onednn, tolerance, monkeypatch):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("This PyTorch has no oneDNN.")
    monkeypatch.setattr(_products, "onednn_is_faster", lambda: onednn)
    torch.manual_seed(0)
    net, features, inputs = network(), torch.randn(16, 5), make_trials("DMS", 16, stride=2).inputs
    net.u.data += 0.05 * torch.randn_like(net.u)
    net.precision, found = precision, []
    for logits in (textbook(net, net.embed(features), inputs), net(net.embed(features), inputs)[0]):
        found.append([logits, *torch.autograd.grad(logits.square().mean(), [*net.parameters()])])
    for expected, ours in zip(*found, strict=True):
        assert (ours - expected).norm() < tolerance * expected.norm()
    with torch.no_grad():
        assert torch.equal(net(net.embed(features), inputs)[0], found[1][0])


def test_a_network_that_was_pickled_in_training_keeps_its_outputs():
    net, inputs = network(), make_trials("Go", 2, stride=5).inputs
    net(torch.zeros(2, 64), inputs)
    twin, values = pickle.loads(pickle.dumps(net)), torch.ones(2, 64)
    torch.testing.assert_close(twin(values, inputs)[0], textbook(net, values, inputs))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This PyTorch has no oneDNN.")
def test_the_readout_has_second_derivatives_and_onednn_can_be_switched_off(monkeypatch):
    monkeypatch.setattr(_products, "onednn_is_faster", lambda: True)
    layer, states = network().readout, torch.rand(3, 16, 12)

    def curvature(logits):
        (slope,) = torch.autograd.grad(logits.square().sum(), layer.weight, create_graph=True)
        return torch.autograd.grad(slope.sum(), layer.weight)[0]

    # For a sum of squares, the Hessian's row sums are 2 X'X 1, for every output.
    rows = states.flatten(0, 1)
    expected = 2 * (rows.T @ rows).sum(1).expand(33, -1)
    torch.testing.assert_close(curvature(layer(states)), expected)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(_products, "_linear", None)
    assert torch.equal(layer(states), linear(states, layer.weight, layer.bias))


def test_a_stale_backward_pass_is_refused_rather_than_wrong():
    net, inputs = network(), make_trials("Go", 2, stride=5).inputs
    first, _ = (net(torch.ones(2, 64), inputs)[0] for _ in range(2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.sum().backward()


def test_initial_weights():
    net = network(256)
    assert torch.equal(net.u[256:512], 0.5 * torch.eye(256))
    spreads = [tensor.std().item() for tensor in (net.w, net.b, net.c, net.readout.weight)]
    assert spreads == pytest.approx([129**-0.5, 1, 1, 1 / 16 / 3**0.5], rel=0.06)


def test_muon_follows_pytorchs():
    torch.manual_seed(0)
    start = torch.randn(24, 8)
    ours, theirs = (start.clone().requires_grad_() for _ in range(2))
    optimisers = [
        Muon([ours], 0.1, 0.05, torch.float32),
        torch.optim.Muon([theirs], 0.1, 0.05, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in torch.randn(4, 24, 8):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
