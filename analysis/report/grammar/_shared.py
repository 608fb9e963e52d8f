"""Tests and phrases that several sections use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from analysis.bayes import BayesAnova, BayesTTest
from analysis.bayes._wording import format_bf, signed
from analysis.report._page import Item, Table, stacked
from experiments._errors import InputError

_P = ParamSpec("_P")
_R = TypeVar("_R")

# More panels than this are unreadable, so a larger run gets tables alone.
MAX_PANELS = 8


def if_possible(compute: Callable[_P, _R], *args: _P.args, **kwargs: _P.kwargs) -> _R | None:
    """For a detail whose absence needs no explanation, such as a test of two equal values."""
    try:
        return compute(*args, **kwargs)
    except InputError:
        return None


def anova_tables(
    name: str, what: str, fits: Mapping[str, BayesAnova], folded: bool = False
) -> Iterator[Item]:
    """Inclusion factors, models, prior widths and F tests, for each grammar or for "" (all)."""
    if not fits:
        return

    def table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        return tables[""] if "" in tables else stacked(tables)

    yield Table(
        f"{name}_inclusion",
        f"{what}: inclusion Bayes factors.",
        table({g: fit.inclusion for g, fit in fits.items()}),
        folded,
    )
    yield Table(
        f"{name}_models",
        "Every model against the null.",
        table({g: fit.models for g, fit in fits.items()}),
        folded=True,
    )
    widths = {g: fit.sensitivity() for g, fit in fits.items()}
    yield Table(
        f"{name}_priors", "With half and twice the prior's width.", table(widths), folded=True
    )
    # The three-way design has none in pingouin; its parts by grammar do.
    if classical := {
        g: t for g, fit in fits.items() if (t := if_possible(fit.classical)) is not None
    }:
        caption = "Classical F tests, of those who have every cell."
        yield Table(f"{name}_classical", caption, table(classical), folded=True)


def post_hoc(fits: Mapping[str, BayesAnova], factor: str) -> pd.DataFrame:
    tests = stacked({name: fit.post_hoc() for name, fit in fits.items()})
    return tests[tests["factor"] == factor].drop(columns=["factor", "log_prior_odds"])


def as_row(test: BayesTTest | None) -> dict[str, Any]:
    return {key: asdict(test)[key] for key in ("difference", "low", "high", "log_bf") if test}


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
