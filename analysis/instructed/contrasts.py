"""Tests of models: over seeds, as in the paper, and over hold-out groups."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from analysis.bayes import BayesTTest, bayes_ttest
from analysis.bayes.inputs import is_constant
from analysis.bayes.integration import Array
from experiments.common.errors import InputError

MIN_SEEDS, MIN_GROUPS = 2, 3


class Welch(NamedTuple):
    difference: float
    t: float
    dof: float
    p: float


def by_seed(rows: pd.DataFrame, score: str = "accuracy") -> pd.DataFrame:
    """One model's scores as (task, seed), for as many seeds as every hold-out group has.

    A column joins the first, second … network of each group. Networks of different groups share
    no random draw, so their seeds need not have the same numbers.
    """
    place = rows.groupby("holdout")["seed"].rank("dense")
    return rows.assign(place=place).pivot_table(score, "task", "place").dropna(axis=1)


def require_seeds(*tables: pd.DataFrame) -> None:
    if min(table.shape[1] for table in tables) < MIN_SEEDS:
        whose = " of each model in the test" * (len(tables) > 1)
        raise InputError(f"That needs {MIN_SEEDS} seeds or more in every hold-out group{whose}.")


def welch(first: Array, second: Array) -> Welch:
    if is_constant(first) and is_constant(second):
        raise InputError("The scores do not vary over seeds, so no t-test is possible.")
    with warnings.catch_warnings(action="ignore"):  # One sample may well be constant, at ceiling.
        test = stats.ttest_ind(first, second, equal_var=False)
    return Welch(*map(float, (first.mean() - second.mean(), test.statistic, test.df, test.pvalue)))


def on_shared_tasks(first: pd.DataFrame, second: pd.DataFrame) -> list[pd.DataFrame]:
    """Groups differ in difficulty, so models are compared only where both were tested."""
    if not (shared := set(first["task"]) & set(second["task"])):
        raise InputError("The two have no held-out task in common.")
    return [rows[rows["task"].isin(shared)] for rows in (first, second)]


def over_seeds(first: pd.DataFrame, second: pd.DataFrame) -> tuple[Welch, float]:
    """The paper's test of the seeds' mean scores, and the log Bayes factor with pooled variance."""
    tables = [by_seed(rows) for rows in on_shared_tasks(first, second)]
    require_seeds(*tables)
    x, y = (table.mean().to_numpy() for table in tables)
    return welch(x, y), bayes_ttest(x, y).log_bf


def seeds_used(*tables: pd.DataFrame) -> str:
    return " and ".join(str(table.shape[1]) for table in tables)


def strict_difference(first: pd.DataFrame, second: pd.DataFrame) -> float:
    x, y = (r.groupby("task")["strict_accuracy"].mean() for r in on_shared_tasks(first, second))
    return float((x - y).mean())


def over_groups(first: pd.DataFrame, second: pd.DataFrame) -> BayesTTest:
    """A paired test of the groups' mean scores. A group's tasks share networks, and groups none."""
    x, y = (rows.groupby("holdout")["accuracy"].mean() for rows in on_shared_tasks(first, second))
    if len(x) < MIN_GROUPS:
        raise InputError(f"That needs {MIN_GROUPS} hold-out groups that both models have.")
    return bayes_ttest(x, y, paired=True)


def pearson(points: pd.DataFrame) -> float:
    """Of CCGP and accuracy. NaN for under three points, or if either is constant."""
    x, y = points[["ccgp", "accuracy"]].to_numpy(float).T
    undefined = len(x) < 3 or is_constant(x) or is_constant(y)
    return np.nan if undefined else float(np.corrcoef(x, y)[0, 1])


def correlations_by_group(points: pd.DataFrame) -> "pd.Series[float]":
    """Each hold-out group's r over its tasks, averaged over models. Groups are independent.

    Not through Fisher's z: with no link r itself has a mean of zero, however skewed the scores.
    """
    each = points.groupby(["holdout", "model"])[["ccgp", "accuracy"]].apply(pearson)
    return each.groupby("holdout").mean().dropna()
