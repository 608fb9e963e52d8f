"""One pass of stacked networks through a list of trials."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from experiments.grammars.sampling import Stimulus
from modeling.grammar._lesson import Responses, batches
from modeling.grammar.learners._stack import Shape, Stack

BATCH_SIZE = 15
# These bound a worker's memory, and still hold 20 rates at the paper's largest budget.
MAX_STACK_WEIGHTS = 2_500_000
MAX_STACK_NETWORKS = 40


def stack_members(architecture: type[Stack[Any]], shape: Shape, n_networks: int) -> list[range]:
    """Divide networks evenly among as few stacks as fit."""
    most = min(max(MAX_STACK_WEIGHTS // architecture.n_parameters(shape), 1), MAX_STACK_NETWORKS)
    n_stacks = -(-n_networks // most)
    return [
        range(*ends) for ends in pairwise(n_networks * i // n_stacks for i in range(n_stacks + 1))
    ]


def train(
    stack: Stack[Any], trials: Sequence[Stimulus], checkpoints: Sequence[int], probes: Sequence[str]
) -> Responses:
    """Train on `trials` in order, and answer the `probes` at each checkpoint."""
    online, tested = respond(stack, trials, checkpoints, probes)
    return Responses(*(logits.cpu().double().sigmoid().numpy() for logits in (online, tested)))


def respond(
    stack: Stack[Any], trials: Sequence[Stimulus], checkpoints: Sequence[int], probes: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """`Responses` as logits. The strings go first, since a copy waits for the device."""
    labels = stack.tensor([trial.grammatical for trial in trials])
    encoded = stack.encode(probes) if probes else None
    slices = batches(checkpoints, BATCH_SIZE)
    steps = [(b, stack.encode([trial.string for trial in trials[b]])) for b in slices]
    intact = stack.finite()
    online = []
    tested = [stack.logits(encoded)] if 0 in checkpoints else []
    for batch, strings in steps:
        logits = stack.learn(strings, labels[batch])
        intact = intact & logits.isfinite().all(1)
        online.append(_if_intact(logits, intact))
        if batch.stop in checkpoints:
            logits = logits[:, :0] if encoded is None else stack.logits(encoded)
            intact = intact & logits.isfinite().all(1) & stack.finite()
            tested.append(_if_intact(logits, intact))
    return torch.cat(online, 1), torch.stack(tested, 1)


def _if_intact(logits: Tensor, intact: Tensor) -> Tensor:
    return torch.where(intact[:, None], logits, torch.nan)
