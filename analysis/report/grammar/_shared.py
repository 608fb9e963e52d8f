"""The tables of an ANOVA, which several sections show."""

from collections.abc import Iterator, Mapping

import pandas as pd

from analysis.bayes import BayesAnova
from analysis.report._page import Item, Table, for_each, stacked

# More panels than this are unreadable, so a larger run gets tables alone.
MAX_PANELS = 8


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
    classical, untested = for_each(f"{what}: F tests", fits, BayesAnova.classical)
    if classical:
        caption = "Classical F tests, of those who have every cell. Sums of squares are of type 2."
        yield Table(f"{name}_classical", caption, table(classical), folded=True)
    yield from untested


def post_hoc(fits: Mapping[str, BayesAnova], factor: str) -> pd.DataFrame:
    tests = stacked({name: fit.post_hoc() for name, fit in fits.items()})
    return tests[tests["factor"] == factor].drop(columns=["factor", "log_prior_odds"])
