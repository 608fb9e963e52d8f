"""One pass of stacked networks through a list of trials."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from experiments.grammars.sampling import Stimulus
from modeling.grammar._stack import Shape, Stack

BATCH_SIZE = 15
# These bound a worker's memory, and still hold 20 rates at the paper's largest budget.
MAX_STACK_WEIGHTS = 2_500_000
MAX_STACK_NETWORKS = 40


@dataclass(frozen=True)
class Responses:
    """1 for "grammatical", 0 for "wrong", and NaN from a network that has diverged.

    Attributes
    ----------
    online : (n_networks, n_trials)
        To each training string, before the update that learns from it.
    tested : (n_networks, n_checkpoints, n_probes)
        To each probe string, at each checkpoint.
    """

    online: NDArray[np.float64]
    tested: NDArray[np.float64]


def batches(checkpoints: Sequence[int]) -> Iterator[slice]:
    """Batches of 15, cut short at each checkpoint so that one pass gives the whole curve."""
    for start, stop in pairwise([0, *checkpoints]):
        for first in range(start, stop, BATCH_SIZE):
            yield slice(first, min(first + BATCH_SIZE, stop))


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
    return Responses(online.cpu().double().numpy(), tested.cpu().double().numpy())


def respond(
    stack: Stack[Any], trials: Sequence[Stimulus], checkpoints: Sequence[int], probes: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """The two arrays of `Responses`. The strings go first, since a copy waits for the device."""
    labels = stack.tensor([trial.grammatical for trial in trials])
    encoded = stack.encode(probes) if probes else None
    steps = [(b, stack.encode([trial.string for trial in trials[b]])) for b in batches(checkpoints)]
    intact = stack.finite()
    online, tested = [], []
    for batch, strings in steps:
        logits = stack.learn(strings, labels[batch])
        intact = intact & logits.isfinite().all(1)
        online.append(_decide(logits, intact))
        if batch.stop in checkpoints:
            logits = logits[:, :0] if encoded is None else stack.logits(encoded)
            intact = intact & logits.isfinite().all(1) & stack.finite()
            tested.append(_decide(logits, intact))
    return torch.cat(online, 1), torch.stack(tested, 1)


def _decide(logits: Tensor, intact: Tensor) -> Tensor:
    return torch.where(intact[:, None], (logits > 0).to(logits), torch.nan)
