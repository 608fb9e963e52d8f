"""Decoding one contrast across pairs of conditions, and the geometric nulls of that."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.bayes.integration import Array

# Two classes, each (n_trials, n_units).
Pair = tuple[Array, Array]
# Nearer the boundary than this share of the training trials' distance, a trial's side is
# rounding error. So it is for orthogonal rule vectors, and each counts a half.
_TIE = 1e-4
_VALUES_AT_ONCE = 4_000_000


class CrossDecoding(NamedTuple):
    """
    Attributes
    ----------
    scores, cosines : (2, 1 + n_null, train pair, test pair): for the permuting and the mirroring
        null, the observed values and then those of its draws
    one_sided : (n_pairs,) the decoder put all its training trials in one class
    """

    scores: Array
    cosines: Array
    one_sided: NDArray[np.bool_]


def cross_decode(pairs: Sequence[Pair], n_null: int, rng: np.random.Generator) -> CrossDecoding:
    *decoders, one_sided = map(np.array, zip(*map(_fit, pairs), strict=True))
    nulls = (_under_null(pairs, decoders, n_null, deepcopy(rng), flip) for flip in (False, True))
    scores, cosines = map(np.array, zip(*nulls, strict=True))
    return CrossDecoding(scores, cosines, one_sided)


def harder_null(values: Array, among: NDArray[np.bool_]) -> Array:
    """The mean (1 + n_null,) of scores or cosines, under the null that gives it the larger p.

    `among` (train pair, test pair) says which are averaged.
    """
    return np.asarray(max(values[..., among].mean(-1), key=p_value))


def _under_null(
    pairs: Sequence[Pair],
    decoders: Sequence[Array],
    n_null: int,
    rng: np.random.Generator,
    flip: bool,
) -> tuple[Array, Array]:
    """A pair's decoder is permuted with its units, so one draw of the null is one geometry.

    Permuting the test pair alone would make A → B independent of B → A, and the null too narrow.
    Units keep their means, or their baselines would push every permuted pair to one side.
    With `flip`, units stay in their places, and each is mirrored about its mean or not.
    """
    means = np.array([[side.mean(0) for side in pair] for pair in pairs])
    centre, (n_pairs, _, n_units) = means.mean((0, 1)), means.shape
    weights, biases, ties = decoders
    biases = biases + weights @ centre
    axes = means[:, 1] - means[:, 0]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(min=1e-300)
    centred = [[side - centre for side in pair] for pair in pairs]

    scores, cosines = np.zeros((2, 1 + n_null, n_pairs, n_pairs))
    n_trials = max(len(side) for pair in pairs for side in pair)
    n_at_once = max(1, _VALUES_AT_ONCE // (n_pairs * max(n_units, n_trials)))
    for start in range(0, 1 + n_null, n_at_once):
        draws = slice(start, start + n_at_once)
        units = np.tile(np.arange(n_units), (len(scores[draws]), n_pairs, 1))
        orders = units if flip else rng.permuted(units, axis=2)
        signs = rng.choice([-1, 1], units.shape) if flip else np.ones_like(units)
        if start == 0:
            orders[0], signs[0] = units[0], 1
        moved, moved_axes = (
            signs * np.take_along_axis(a[None], orders, 2) for a in (weights, axes)
        )
        cosines[draws] = moved_axes @ moved_axes.mT
        for test, pair in enumerate(centred):
            # Moving the decoders back costs less than moving the trials.
            back = np.take_along_axis(moved, orders[:, test, None].argsort(2), 2)
            back *= signs[:, test, None]
            for sign, trials in zip((-1, 1), pair, strict=True):
                values = (trials @ back.reshape(-1, n_units).T).reshape(len(trials), -1, n_pairs)
                values += biases
                votes = (values > ties).sum(0) - (values < -ties).sum(0)
                scores[draws, :, test] += (1 + sign * votes / len(trials)) / 4
    return scores, cosines


def p_value(values: Array) -> float:
    """The share of `values`, the observed one and then the null's, that reach the first."""
    return float((values >= values[0] - 1e-12).mean())


def _fit(pair: Pair) -> tuple[Array, float, float, bool]:
    from sklearn.svm import LinearSVC  # Takes a second, which a report from tables need not pay.

    trials, classes = np.concatenate(pair), np.repeat([0, 1], [*map(len, pair)])
    decoder = LinearSVC(C=1, dual=False, tol=1e-5, max_iter=10**6, class_weight="balanced")
    values = decoder.fit(trials, classes).decision_function(trials)
    one_sided = len(np.unique(values > 0)) == 1
    return decoder.coef_[0], decoder.intercept_[0], _TIE * np.abs(values).mean(), one_sided
