"""Where a state diagram's circles and arrows go. Points are complex numbers."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from experiments.common.seeding import generator

Points = NDArray[np.complex128]
N_ATTEMPTS = 40


def place_states(n_states: int, edges: Sequence[tuple[int, int]]) -> Points:
    """Positions (n_states,) about one unit apart along edges, with state 0 on the left."""
    steps = np.full((n_states, n_states), np.inf)
    for i, j in edges:
        steps[i, j] = steps[j, i] = 1
    np.fill_diagonal(steps, 0)
    for k in range(n_states):
        steps = np.minimum(steps, steps[:, [k]] + steps[[k]])
    if n_states == 1:
        return np.zeros(1, complex)
    attempts = (_relax(steps, generator(attempt, "diagram")) for attempt in range(N_ATTEMPTS))
    points = min(attempts, key=lambda attempt: _clutter(attempt, edges))
    points -= points.mean()
    axis = np.exp(0.5j * np.angle((points**2).sum()))  # the principal axis
    points /= axis
    return -points if points[0].real > 0 else points


def bend(start: complex, end: complex, bulge: float) -> Points:
    """Points along an arc whose middle lies `bulge` to the left of the straight line."""
    t = np.linspace(0, 1, 101)
    return start + (end - start) * (t + 4j * t * (1 - t) * bulge / abs(end - start))


def _relax(steps: NDArray[np.float64], rng: np.random.Generator) -> Points:
    """Stress majorisation: make distances on the page follow distances in the graph."""
    weights = np.divide(1, steps**2, out=np.zeros_like(steps), where=steps > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    points: Points = rng.normal(size=len(steps)) + 1j * rng.normal(size=len(steps))
    for _ in range(100):
        directions = np.exp(1j * np.angle(points[:, None] - points))
        points = inverse @ (weights * steps * directions).sum(1)
    return points


def _clutter(points: Points, edges: Sequence[tuple[int, int]]) -> float:
    """Crossing edges, plus a penalty for states that are close together."""
    a, b = points[np.array(edges).T]
    # Entry (i, j): whether edge j's ends lie on opposite sides of edge i's line.
    sides = [((end - a[:, None]) * (b - a).conj()[:, None]).imag for end in (a, b)]
    straddles = sides[0] * sides[1] < -1e-9
    closest = min(abs(p - q) for p, q in combinations(points, 2))
    return float((straddles & straddles.T).sum() / 2 + 3 / max(closest, 1e-9))
