"""The one read-out that turns any learner's log odds into a person's answers.

    P(yes) = lapse / 2 + (1 − lapse) × logistic(slope × log odds + bias + stickiness × previous)

`previous` is the last answer given: +1 for yes, −1 for no, and 0 before the first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

Array = NDArray[Any]

CLIP = 0.01
SLOPES = np.geomspace(0.25, 4, 9)
LAPSES = np.array([0.05, 0.15, 0.35, 0.6])
# Wide, or a learner that merely leans to one answer would pass for a person's habit.
BIAS_SD, MAX_BIAS = 0.75, 2.0
STICKINESS_SD, MAX_STICKINESS = 0.5, 1.5

# Bias and stickiness share one step, so their sums take few values: the offsets.
_STEP = 0.25
_BIAS, _STICKINESS = (
    axis.ravel()
    for axis in np.meshgrid(*(np.arange(-m, m + _STEP, _STEP) for m in (MAX_BIAS, MAX_STICKINESS)))
)
_OFFSETS, _PLACES = np.unique(_BIAS + np.outer([-1, 0, 1], _STICKINESS), return_inverse=True)
_PLACES = _PLACES.reshape(3, -1)
_SLOPE, _LAPSE = (axis.ravel() for axis in np.meshgrid(SLOPES, LAPSES))
_LOG_PRIOR = -((_BIAS / BIAS_SD) ** 2 + (_STICKINESS / STICKINESS_SD) ** 2) / 2
_LOG_PRIOR = (_LOG_PRIOR - np.log(np.exp(_LOG_PRIOR).sum() * len(_SLOPE))).astype(np.float32)


class Readout(NamedTuple):
    slope: float
    lapse: float
    bias: float
    stickiness: float


def prepare(log_odds: Array, study: bool) -> Array:
    """Clip log odds (n_settings, n_answers). After study they are familiarities: standardise."""
    if not study:
        return log_odds.clip(logit(CLIP), -logit(CLIP))
    spread = log_odds.std(-1, keepdims=True)
    centred = log_odds - log_odds.mean(-1, keepdims=True)
    return np.asarray(centred / np.where(spread > 1e-9, spread, np.inf))


def simulate(log_odds: Array, readouts: Array, rng: np.random.Generator) -> Array:
    """Answers (n_people, n_answers), from log odds of that shape and (n_people, 4) `Readout`s."""
    slope, lapse, bias, stickiness = readouts.T
    answers, previous = np.empty(log_odds.shape, bool), np.zeros(len(log_odds))
    for trial, chances in enumerate(rng.random(log_odds.shape[::-1])):
        belief = expit(slope * log_odds[:, trial] + bias + stickiness * previous)
        answers[:, trial] = chances < lapse / 2 + (1 - lapse) * belief
        previous = 2 * answers[:, trial] - 1
    return answers


class Answers:
    """Sequences of answers (n_sequences, n_answers) to the same trials.

    An answer counts where `counted` is true. The others still serve as previous answers.
    """

    def __init__(self, answers: Array, counted: Array | bool = True) -> None:
        self._previous = np.pad(2 * answers[:, :-1], ((0, 0), (1, 0)), constant_values=1)
        among = (self._previous[:, None] == np.arange(3)[:, None]) & np.broadcast_to(
            counted, answers.shape
        )[:, None]
        said = [among & answers[:, None], among & ~answers[:, None]]
        # (2, 3 n_sequences, n_answers): which terms of the likelihood each sum takes.
        self._terms = np.reshape(said, (2, -1, answers.shape[1])).astype(np.float32)

    def weigh(self, log_odds: Array) -> "Posterior":
        """The evidence for one setting's log odds (n_answers,), averaged over the read-outs."""
        belief = expit(log_odds[:, None, None] * SLOPES[:, None] + _OFFSETS).astype(np.float32)
        lapses = LAPSES.astype(np.float32)[:, None, None]
        p_yes = (lapses / 2 + (1 - lapses) * belief[:, None]).reshape(len(log_odds), -1)
        sums = self._terms[0] @ np.log(p_yes) + self._terms[1] @ np.log(1 - p_yes)
        sums = sums.reshape(-1, 3, len(_SLOPE), len(_OFFSETS))
        joint = sum(sums[:, side].take(_PLACES[side], -1) for side in range(3)) + _LOG_PRIOR
        peak = joint.max((1, 2), keepdims=True)
        # The floor changes no sum, and keeps out denormal numbers, which are slow.
        weights = np.exp(np.maximum(joint - peak, -60))
        total = weights.sum((1, 2), dtype=float)
        return Posterior(peak.ravel() + np.log(total), weights, p_yes, self._previous)


class Posterior(NamedTuple):
    """Over read-outs. `weights` (n_sequences, n_slopes_and_lapses, n_habits) are not normalised."""

    log_evidence: Array
    weights: Array
    p_yes: Array
    previous: Array

    def mean(self, sequence: int) -> Readout:
        weights = self.weights[sequence] / self.weights[sequence].sum()
        gains, habits = weights.sum(1), weights.sum(0)
        return Readout(gains @ _SLOPE, gains @ _LAPSE, habits @ _BIAS, habits @ _STICKINESS)

    def predict(self) -> Array:
        """P(yes) (n_sequences, n_answers), each under its own sequence's posterior."""
        weights = self.weights / self.weights.sum((1, 2), keepdims=True)
        by_offset = weights[:, None] @ np.eye(len(_OFFSETS), dtype=np.float32)[_PLACES]
        each_side = by_offset.reshape(len(weights), 3, -1) @ self.p_yes.T
        return np.take_along_axis(each_side, self.previous[:, None], 1)[:, 0]
