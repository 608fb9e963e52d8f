"""Integrating a Bayes factor over the priors of its g parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from scipy.stats import qmc

Array = NDArray[Any]

TARGET_ERROR = 0.004
_N_REPLICATES = 8
_FIRST_POINTS, _MOST_POINTS = 256, 8_192  # In each replicate.
_N_STEPS = 80
# Under 1, so that the proposal's tails are heavier than the integrand's.
_TEMPER = 0.9


class Integral(NamedTuple):
    """`error` is a standard error, as a proportion of the integral."""

    log: float
    error: float


def integrate_g(log_bf: Callable[[Array], Array], widths: Array) -> Integral:
    """Average exp(log_bf) over independent g_k ~ InverseGamma(1/2, width_k² / 2).

    Importance sampling in q = log g, with scrambled Sobol points. The proposal is the product
    of the integrand's slices through its mode. The same call gives the same result.

    Parameters
    ----------
    log_bf : maps q (n_points, n_terms) to (n_points,)
    widths : (n_terms,)
    """
    if not len(widths):
        return Integral(0.0, 0.0)

    def integrand(q: Array) -> Array:
        prior = np.log(widths / np.sqrt(2 * np.pi)) - q / 2 - widths**2 * np.exp(-q) / 2
        return np.asarray(log_bf(q) + prior.sum(-1))

    mode, spread = _find_mode(integrand, 2 * np.log(widths))
    slices = [_slice(integrand, mode, k, spread[k], widths[k]) for k in range(len(mode))]
    engines = [qmc.Sobol(len(mode), seed=replicate) for replicate in range(_N_REPLICATES)]
    weights = np.empty((_N_REPLICATES, 0))
    while True:
        n_new = weights.shape[1] or _FIRST_POINTS
        q, log_proposal = _propose(slices, np.concatenate([e.random(n_new) for e in engines]))
        weights = np.hstack([weights, (integrand(q) - log_proposal).reshape(_N_REPLICATES, -1)])
        estimates = np.exp(weights - weights.max()).mean(1)
        error = estimates.std(ddof=1) / np.sqrt(_N_REPLICATES) / estimates.mean()
        if error < TARGET_ERROR or weights.shape[1] >= _MOST_POINTS:
            return Integral(float(weights.max() + np.log(estimates.mean())), float(error))


def widening_grid(low: float, high: float, scale: float, n_steps: int = _N_STEPS) -> Array:
    """Edges that are finest within `scale` of zero: with many subjects a peak is very narrow."""
    ends = np.arcsinh([low / scale, high / scale])
    return np.asarray(scale * np.sinh(np.linspace(ends[0], ends[1], n_steps + 1)))


def _find_mode(integrand: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
    """The mode and, from the curvature there, a standard deviation along each axis."""
    step = 0.01
    stencil = step * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

    def around(q: Array) -> list[Array]:
        return np.split(integrand(q + stencil), [1, 1 + len(q)])

    def cost(q: Array) -> tuple[float, Array]:
        here, above, below = around(q)
        return -here[0], (below - above) / (2 * step)

    bounds = [(centre - 20, 30.0) for centre in start]
    mode = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    here, above, below = around(mode)
    return mode, np.maximum((2 * here - above - below) / step**2, 0.25) ** -0.5


def _slice(
    integrand: Callable[[Array], Array], mode: Array, axis: int, spread: float, width: float
) -> tuple[Array, Array]:
    """Edges (n + 1,) of a histogram along one axis, and its bins' log masses (n,)."""
    edges = mode[axis] + widening_grid(min(2 * np.log(width) - mode[axis], 0) - 6, 14, spread)
    points = np.tile(mode, (_N_STEPS, 1))
    points[:, axis] = (edges[1:] + edges[:-1]) / 2
    log_masses = _TEMPER * integrand(points) + np.log(np.diff(edges))
    return edges, log_masses - special.logsumexp(log_masses)


def _propose(slices: list[tuple[Array, Array]], uniform: Array) -> tuple[Array, Array]:
    """Turn uniform points (n_points, n_terms) into draws of q, with their log density."""
    q, log_density = np.empty_like(uniform), np.zeros(len(uniform))
    for axis, (edges, log_masses) in enumerate(slices):
        cumulative = np.append(0, np.exp(log_masses).cumsum())
        q[:, axis] = np.interp(uniform[:, axis], cumulative / cumulative[-1], edges)
        bins = np.searchsorted(edges[1:-1], q[:, axis], side="right")
        log_density += (log_masses - np.log(np.diff(edges)))[bins]
    return q, log_density
