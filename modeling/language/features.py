"""What a network is told about its task, before its trained embedding."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from scipy.stats import ortho_group
from torch import Tensor

from experiments.common.errors import InputError
from experiments.tasks import TASKS
from experiments.tasks.instructions import words
from experiments.tasks.structure import rule_weights
from modeling.language.cache import encoded
from modeling.language.encoder import Encoder
from modeling.language.models import Model

RULE_WIDTH = 64


def rule_vectors(model: Model, rng: np.random.Generator) -> Tensor:
    """(n_tasks, 64): a row of a random orthogonal matrix for each task, or a sum of ten rows."""
    basis = ortho_group.rvs(RULE_WIDTH, random_state=rng)
    if model.source == "simple" and len(TASKS) > RULE_WIDTH:
        raise InputError(f"The simple model has room for {RULE_WIDTH} tasks.")
    weights = (
        np.eye(len(TASKS))
        if model.source == "simple"
        else np.array([*map(rule_weights, TASKS.values())])
    )
    return torch.from_numpy(weights @ basis[: weights.shape[1]]).float()


def word_counts(sentences: Sequence[str], vocabulary: Sequence[str]) -> Tensor:
    """(n_sentences, n_words). Other words are ignored."""
    counts = [Counter(words(sentence)) for sentence in sentences]
    return torch.tensor([[float(count[word]) for word in vocabulary] for count in counts])


def frozen_features(model: Model, sentences: Sequence[str]) -> Tensor:
    """(n_sentences, width) of the last layer; with `all_layers`, (n_sentences, 2 width)."""
    if not model.all_layers:
        return torch.stack(encoded(model, sentences))
    halves = torch.stack(encoded(model, sentences, "layers")).tensor_split(2, 1)
    return torch.cat([half.mean(1) for half in halves], 1)


def trainable_encoder(model: Model, sentences: Sequence[str], seed: int = 0) -> Encoder:
    """A blank encoder, or the top of one that is ready to be tuned on these sentences."""
    below = encoded(model, sentences, "below") if model.tuned else []
    encoder = Encoder(model.source, model.revision)
    if model.tuned:
        encoder.tune(dict(zip(sentences, below, strict=True)))
    else:
        encoder.blank(seed)
    return encoder


def read_all(encoder: Encoder, sentences: Sequence[str]) -> Tensor:
    return _at_rest(encoder, sentences)[0]


def layer_states(model: Model, sentences: Sequence[str], trained: Encoder | None) -> Tensor:
    """Means over tokens (n_layers, n_sentences, width); no layers without a transformer."""
    layers: list[Tensor] = []
    if model.has_encoder and not model.blank:
        layers = [*torch.stack(encoded(model, sentences, "layers"), 1)]
    if trained:
        own = _at_rest(trained, sentences)[1].cpu().unbind(1)
        layers[-len(own) :] = own
    return torch.stack(layers) if layers else torch.empty(0, len(sentences), 0)


@torch.no_grad()
def _at_rest(encoder: Encoder, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Without dropout or gradients."""
    return encoder.eval().with_layers(sentences)
