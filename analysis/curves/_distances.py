"""How far a learner's curve lies from the participants'."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from analysis.curves.means import AGENT, PARTICIPANTS


def area_between(x: ArrayLike, first: ArrayLike, second: ArrayLike) -> float:
    """The area enclosed by two curves of straight segments, counted positive on both sides.

    Examples
    --------
    >>> area_between([0, 2], [0, 1], [1, 0])
    1.0
    """
    gap = np.asarray(first, float) - np.asarray(second, float)
    return float(mean_gap(np.asarray(x, float), gap) * np.ptp(np.asarray(x, float)))


def mean_gap(x: NDArray[Any], gaps: NDArray[Any]) -> NDArray[Any]:
    """The area under |gaps| (..., n_points) over the span of `x`; for one point, its own gap."""
    if len(x) == 1:
        return np.asarray(np.abs(gaps[..., 0]))
    left, right = np.abs(gaps[..., :-1]), np.abs(gaps[..., 1:])
    heights = (left + right) / 2
    # Where the curves cross, the trapezoid becomes two triangles.
    cross = gaps[..., :-1] * gaps[..., 1:] < 0
    np.divide(left**2 + right**2, 4 * heights, out=heights, where=cross)
    return np.asarray(heights @ np.diff(x) / np.ptp(x))


def distances(means: pd.DataFrame, over: str) -> pd.DataFrame:
    """Each agent's `area` to the participants over the points they share, and its `mean_gap`.

    `mean_gap` is the area divided by the span, in units of accuracy. A single shared point
    has no area, and its own gap.
    """
    people = means.loc[means["agent"] == PARTICIPANTS, ["grammar", over, "accuracy"]]
    paired = means[means["agent"] != PARTICIPANTS].merge(people, on=["grammar", over])
    rows = []
    for agent, points in paired.sort_values(over).groupby(AGENT, dropna=False):
        x, first, second = points[[over, "accuracy_x", "accuracy_y"]].to_numpy(float).T
        area = area_between(x, first, second) if len(x) > 1 else np.nan
        rows.append((*agent, over, area, float(mean_gap(x, first - second))))
    return pd.DataFrame(rows, columns=[*AGENT, "over", "area", "mean_gap"])
