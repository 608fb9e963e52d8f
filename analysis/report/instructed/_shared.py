"""How the sections select, order and average rows. None averages over recipes."""

from collections.abc import Iterator, Sequence

import pandas as pd

from analysis.instructed.files import SCORES
from analysis.report._draw import Drawing
from analysis.report._page import Plot, split
from experiments.common.errors import InputError
from experiments.tasks import TASKS

LEARNER = ["recipe", "model"]
# The first of these that is present leads the report. Others follow by name.
MODELS = ["sbert", "sbert-large", "bert", "gpt", "gpt-xl", "clip", "bow", "structure", "simple"]
# More than these get tables alone.
MAX_FIGURES, MAX_MODELS = 4, 12


def where(rows: pd.DataFrame, **values: object) -> pd.DataFrame:
    for column, value in values.items():
        rows = rows[rows[column] == value]
    return rows


def required(rows: pd.DataFrame, reason: str) -> pd.DataFrame:
    if rows.empty:
        raise InputError(reason)
    return rows


def recipe_order(performance: pd.DataFrame, lead: str | None) -> list[str]:
    """The `lead` first, and then those with most scores. All of a report's tables follow it."""
    counts = performance["recipe"].value_counts()
    if lead is not None and lead not in counts:
        found = "; ".join(f'"{name}"' for name in sorted(counts.index))
        raise InputError(f'--lead must be one of the folder\'s recipes: {found}. Got "{lead}".')
    return sorted(counts.index, key=lambda name: (name != lead, -counts[name], name))


def in_order(rows: pd.DataFrame, recipes: Sequence[str]) -> pd.DataFrame:
    """By these recipes, and then models and tasks in their usual order."""
    known = {
        "recipe": [*recipes, *sorted({*rows["recipe"]} - {*recipes})],
        "model": [*MODELS, *sorted({*rows["model"]} - {*MODELS})],
        "holdout": sorted({*rows["holdout"]}),
        "seed": sorted({*rows["seed"]}),
        "task": [*TASKS],
    }
    places = {name: {v: n for n, v in enumerate(values)} for name, values in known.items()}
    columns = [name for name in places if name in rows]
    return rows.sort_values(columns, key=lambda c: c.map(places[str(c.name)]), kind="stable")


def learners(rows: pd.DataFrame) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    for recipe, part in split(rows, "recipe").items():
        for model, own in split(part, "model").items():
            yield {"recipe": recipe, "model": model}, own


def by_task(
    rows: pd.DataFrame, values: Sequence[str] = SCORES, by: Sequence[str] = ()
) -> pd.DataFrame:
    """Means over seeds, so that a task with more of them weighs no more."""
    return rows.groupby([*LEARNER, *by, "task"], sort=False)[[*values]].mean().reset_index()


def overall(
    rows: pd.DataFrame, values: Sequence[str] = SCORES, by: Sequence[str] = ()
) -> pd.DataFrame:
    """Means over seeds and then tasks, with the numbers of both."""
    keys = [*LEARNER, *by]
    groups = by_task(rows, values, by).groupby(keys, sort=False)
    seeds = rows.groupby([*keys, "holdout"], sort=False)["seed"].nunique().groupby(keys, sort=False)
    counts = {"tasks": groups.size(), "holdouts": seeds.size(), "seeds": seeds.agg(seed_range)}
    return pd.DataFrame(counts).join(groups[[*values]].mean()).reset_index()


def seed_range(counts: "pd.Series[int]") -> str:
    return " to ".join(map(str, sorted({counts.min(), counts.max()})))


def seeds_phrase(seeds: str) -> str:
    return f"{seeds} seed{'' if seeds == '1' else 's'}"


def with_strict(scores: "pd.Series[float]") -> str:
    return f"{scores['accuracy']:.1%} (strict {scores['strict_accuracy']:.1%})"


def plots(name: str, caption: str, figure: Drawing) -> Iterator[Plot]:
    """A figure for each recipe. Models are named with their number of tasks, if it is given."""
    for number, (recipe, part) in enumerate(
        [*split(figure.rows, "recipe").items()][:MAX_FIGURES], 1
    ):
        models = part["model"].unique()
        part = part[part["model"].isin(models[:MAX_MODELS])]
        if "tasks" in part:
            n_tasks = part.groupby("model")["tasks"].transform("max")
            part = part.assign(model=part["model"] + n_tasks.map(" ({} tasks)".format))
        text = f"{caption} Recipe: {recipe}."
        text += f" The first {MAX_MODELS} models." * (len(models) > MAX_MODELS)
        own = Drawing(figure.plot, part, **figure.options)
        yield Plot(name + f"_{number}" * (number > 1), text, own)


def by_order(rows: pd.DataFrame, column: str, order: Sequence[str] = (*TASKS,)) -> pd.DataFrame:
    return rows.sort_values(column, key=lambda names: names.map(order.index), kind="stable")
