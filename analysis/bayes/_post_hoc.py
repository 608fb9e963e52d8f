"""Pairwise tests between the levels of each factor."""

from itertools import combinations

import numpy as np
import pandas as pd

from analysis.bayes._ttest import bayes_ttest
from analysis.bayes.design import Design
from experiments.common.errors import InputError

_COLUMNS = ["factor", "first", "second", "n", "difference", "low", "high", "log_bf"]


def post_hoc(design: Design) -> pd.DataFrame:
    """One row a pair. A pair that cannot be tested has a `note` instead of numbers."""
    rows = []
    for factor in design.factors:
        paired = factor in design.within
        values = _level_values(design, factor)
        # Westfall et al. (1997): whatever their number, all levels are equal with probability ½.
        p_equal = 0.5 ** (2 / len(values))
        for first, second in combinations(values, 2):
            x, y = values[first], values[second]
            if paired:
                x, y = x.align(y, join="inner")
            n = len(x) if paired else len(x) + len(y)
            row = dict(factor=factor, first=first, second=second, n=n, note="")
            try:
                row |= vars(bayes_ttest(x, y, paired=paired))
            except InputError as error:
                row["note"] = str(error)
            rows.append(row | {"log_prior_odds": np.log((1 - p_equal) / p_equal)})
    table = pd.DataFrame(rows).reindex(columns=[*_COLUMNS, "log_prior_odds", "note"])
    table.insert(9, "log_posterior_odds", table["log_bf"] + table["log_prior_odds"])
    return table


def _level_values(design: Design, factor: str) -> dict[object, "pd.Series[float]"]:
    """Each level's independent values: with repeated measures, one mean for each subject."""
    table, values = design.table, design.table[design.dv]
    if not design.subject:
        return dict(iter(values.groupby(table[factor], observed=True)))
    if factor not in design.within:
        groups = table.groupby(list(design.between), observed=True)
        values = values - pd.concat(_cell_effects(design, rows) for _, rows in groups)
    means = values.groupby([table[factor], table[design.subject]], observed=True).mean()
    return {level: means.xs(level) for level in table[factor].cat.categories}


def _cell_effects(design: Design, rows: pd.DataFrame) -> "pd.Series[float]":
    """Each row's within-cell effect in one group, estimated within subjects and summing to zero.

    Unless it is removed, a subject who lacks the hard conditions raises their group's mean.
    """
    cells = rows.groupby(list(design.within), observed=True).ngroup()
    columns = pd.get_dummies(cells, dtype=float).assign(y=rows[design.dv])
    centred = (
        columns - columns.groupby(rows[design.subject], observed=True).transform("mean")
    ).to_numpy()
    effects = np.linalg.lstsq(centred[:, :-1], centred[:, -1], rcond=1e-9)[0]
    return pd.Series(effects[cells], rows.index)
