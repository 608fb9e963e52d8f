"""Tests and numbers as a report's rows and phrases."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, ParamSpec, TypeVar

import numpy as np

from analysis.bayes import BayesTTest, bayes_ttest
from analysis.bayes.wording import format_bf, signed
from experiments.common.errors import InputError

_P = ParamSpec("_P")
_R = TypeVar("_R")


def if_possible(compute: Callable[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R | None:
    """For a detail whose absence needs no explanation, such as a test of two equal values."""
    try:
        return compute(*args, **kwargs)
    except InputError:
        return None


def as_row(test: BayesTTest | None) -> dict[str, Any]:
    return {key: asdict(test)[key] for key in ("difference", "low", "high", "log_bf") if test}


def tested(*samples: Any, **options: Any) -> dict[str, Any]:
    """A t-test as a table's cells, or the reason why there is none as its `note`."""
    try:
        return as_row(bayes_ttest(*samples, **options))
    except InputError as error:
        return {"note": str(error)}


def in_points(test: BayesTTest) -> str:
    interval = f"95% interval {points(test.low)} to {points(test.high)}"
    return f"{points(test.difference)} points ({interval}; BF = {format_bf(test.log_bf)})"


def points(share: float) -> str:
    return signed(100 * share, 1)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(words: Sequence[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def percent(probability: float, threshold: float = np.inf) -> str:
    """Never rounded to certainty, nor onto a threshold."""
    if f"{probability:.0%}" == f"{threshold:.0%}":
        return f"just {'over' if probability > threshold else 'under'} {threshold:.0%}"
    if not 0.01 <= probability <= 0.99:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"
