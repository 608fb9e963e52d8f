"""A baseline with no free parameter: how far mere pairs of letters go."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from experiments.grammars.sampling import Stimulus


def bigram_responses(
    training: Sequence[Stimulus], checkpoints: Sequence[int], probes: Sequence[str]
) -> NDArray[np.float64]:
    """Endorse a probe if each of its bigrams has occurred in a grammatical training string.

    A string's start and end count as letters. Returns (n_checkpoints, n_probes).
    """
    known: set[tuple[str, str]] = set()
    responses = []
    for start, stop in pairwise([0, *checkpoints]):
        known.update(
            *(_bigrams(trial.string) for trial in training[start:stop] if trial.grammatical)
        )
        responses.append([_bigrams(probe) <= known for probe in probes])
    return np.array(responses, dtype=float)


def _bigrams(string: str) -> set[tuple[str, str]]:
    return set(pairwise(f"<{string}>"))
