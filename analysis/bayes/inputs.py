"""Checks on what scipy and pingouin would silently turn into NaN."""

import numpy as np
from numpy.typing import ArrayLike

from analysis.bayes.integration import Array
from experiments.common.errors import InputError

SIGNS = {"two-sided": 0, "greater": 1, "less": -1}


def check_width(name: str, width: float) -> None:
    if not 0.01 <= width <= 100:
        raise InputError(f"The prior width {name} must be from 0.01 to 100; got {width}.")


def sign_of(alternative: str) -> int:
    if alternative not in SIGNS:
        raise InputError(f"alternative must be one of {', '.join(SIGNS)}; got {alternative!r}.")
    return SIGNS[alternative]


def sample(name: str, values: ArrayLike, n_least: int) -> Array:
    array = np.asarray(values, float)
    if array.ndim != 1 or len(array) < n_least:
        raise InputError(
            f"The test needs at least {n_least} values in a list; {name} has {array.size}."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} has missing or infinite values. Remove them first.")
    return array


def is_constant(values: Array, *sources: Array) -> bool:
    """Up to the rounding error of `values`, or of the `sources` that they were computed from."""
    return bool(np.ptp(values) <= 1e-12 * max(np.abs(a).max() for a in (values, *sources)))
