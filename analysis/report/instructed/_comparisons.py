"""Which model generalises better, and which learns a new task faster."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import combinations
from typing import Any

import pandas as pd

from analysis.instructed.contrasts import (
    by_seed,
    on_shared_tasks,
    over_groups,
    over_seeds,
    seeds_used,
    strict_difference,
)
from analysis.instructed.files import SCORES, WHO
from analysis.instructed.runs import GROUPS
from analysis.report import _draw as draw
from analysis.report._page import Item, LeftOut, Table, attempt, split
from analysis.report._phrases import gathered
from analysis.report.instructed._performance import NO_GROUPS
from analysis.report.instructed._shared import MAX_MODELS, overall, plots, required, where
from experiments.common.errors import InputError
from experiments.common.tables import listed

Test = Callable[[pd.DataFrame, pd.DataFrame], dict[str, Any]]
_UPDATES = (1, 5, 20)
_CAPTIONS = {
    "groups": "First minus second model, paired over the hold-out groups that both have, with a "
    "95% interval. No p-value is corrected for the number of pairs.",
    "seeds": "The paper's test: Welch's, over as many seeds as all of a model's groups have; any "
    "further ones are left out. The Bayes factor pools the variances. With few seeds it stays "
    "small, however large the difference.",
}


def paired(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Any]:
    test = over_groups(first, second)
    seeds = " and ".join(overall(rows)["seeds"].iloc[0] for rows in on_shared_tasks(first, second))
    strict = {"strict_difference": strict_difference(first, second)}
    return {"groups": test.dof + 1, "seeds": seeds} | asdict(test) | strict


def _papers(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, Any]:
    test, log_bf = over_seeds(first, second)
    tables = [*map(by_seed, on_shared_tasks(first, second))]
    counts: dict[str, Any] = {"tasks": len(tables[0]), "seeds": seeds_used(*tables)}
    return counts | test._asdict() | {"log_bf": log_bf}


def compare(rows: pd.DataFrame, test: Test) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each pair of one recipe's models; and by reason, the pairs that have none."""
    found, left_out = [], []
    for recipe, part in split(rows, "recipe").items():
        models, failures = [*split(part, "model").items()][:MAX_MODELS], []
        for (first, x), (second, y) in combinations(models, 2):
            try:
                found.append({"recipe": recipe, "first": first, "second": second} | test(x, y))
            except InputError as error:
                failures.append((str(error), f"{first} with {second}"))
        for reason, pairs in gathered(failures).items():
            some = listed(pairs) if len(pairs) < 4 else f"{len(pairs)} pairs"
            left_out.append((reason, f"{some} under {recipe}"))
    return pd.DataFrame(found), {why: "; ".join(its) for why, its in gathered(left_out).items()}


def comparison_section(zero_shot: pd.DataFrame, curves: pd.DataFrame) -> Iterator[Item]:
    yield from attempt("Zero-shot accuracy", _zero_shot(zero_shot))
    yield from attempt("Learning a held-out task", _learning(curves))


def _zero_shot(rows: pd.DataFrame) -> Iterator[Item]:
    yield from _tests("zero_shot", "zero-shot accuracy", {"": required(rows, NO_GROUPS)})


def _learning(curves: pd.DataFrame) -> Iterator[Item]:
    rows = required(where(curves, design=GROUPS), "No network has a hold-out learning curve.")
    # Quick and full curves learn from different numbers of trials.
    last = rows.groupby(WHO)[["trials", "updates"]].transform("max")
    size = (last["trials"] / last["updates"].clip(lower=1)).map(", batches of {:.0f}".format)
    rows = rows.assign(recipe=rows["recipe"] + size, updates=rows["updates"].astype(int))
    means = overall(rows, by=["updates"])
    caption = "Accuracy on a held-out task while it is learnt alone, over each model's own tasks."
    figure = draw.lines(means, "updates", "accuracy", hue="model")
    yield from plots("learning_curves", caption, figure)
    yield Table("learning_curves", "The same in numbers.", means, folded=True)
    whole = rows.groupby([*WHO, "task"], sort=False)[SCORES].mean().reset_index()
    yield from _tests("learning", "the curves' means", {"": whole})
    moments = sorted({*_UPDATES, rows["updates"].max()} & {*rows["updates"]})
    at = {str(n): where(rows, updates=n) for n in moments}
    tests = _tests("updates", "accuracy after some updates", at)
    yield from (item for item in tests if isinstance(item, Table))


def _tests(name: str, what: str, parts: dict[str, pd.DataFrame]) -> Iterator[Item]:
    """`parts` are by the number of updates, or there is one under ""."""
    for (sample, caption), test in zip(_CAPTIONS.items(), (paired, _papers), strict=True):
        results = {updates: compare(rows, test) for updates, rows in parts.items()}
        tables = [t.assign(updates=int(n)) if n else t for n, (t, _) in results.items() if len(t)]
        failures = {k: v for _, failed in results.values() for k, v in failed.items()}
        if not tables and not failures:
            yield LeftOut(f"Tests of {what}", "They need two models with the same recipe.")
            return
        if tables:
            table = pd.concat(tables, ignore_index=True)
            first = [*table.filter(["recipe", "first", "second", "updates"])]
            table = table[[*first, *table.columns.drop(first)]]
            yield Table(
                f"{name}_over_{sample}", f"Tests of {what}. {caption}", table, name != "zero_shot"
            )
        for reason, pairs in failures.items():
            some = f" ({pairs})" * bool(tables or len(failures) > 1)
            title = "The paper's t-tests" if sample == "seeds" else "Paired tests"
            yield LeftOut(f"{title} of {what}{some}", reason)
