"""Figures of accuracy. Each takes one recipe's rows."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._style import with_legend
from analysis.instructed.clauses import WITHHOLDING
from analysis.instructed.files import NOVEL
from analysis.report.instructed._published import ZERO_SHOT
from analysis.report.instructed._shared import split
from experiments.tasks import TASKS

# Okabe and Ito's, which stay apart with colour blindness.
BLUE, RED, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
_COLOURS = {
    "sbert": BLUE,
    "bert": "#56b4e9",
    "gpt": RED,
    "bow": ORANGE,
    "structure": GREEN,
    "simple": "0.45",
}
_SPARE = ("#cc79a7", "#332288", "#999933", "#882255", "black", "#44aa99")


def colours(models: Iterable[str]) -> dict[str, str]:
    spare = cycle(_SPARE)
    return {model: _COLOURS.get(model) or next(spare) for model in models}


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def short(model: str, width: int = 14) -> str:
    """A Hugging Face id or a folder may be any length."""
    return fill(model if len(model) <= 3 * width else f"…{model[1 - 3 * width :]}", width)


def plot_zero_shot(rows: pd.DataFrame) -> Figure:
    models = split(rows, "model")
    figure = new_figure(max(5.5, 1.5 + 0.95 * len(models)), 3.8)
    axes = figure.add_subplot(ylim=(-0.02, 1.03), ylabel="Zero-shot accuracy")
    for place, ((model, own), colour) in enumerate(
        zip(models.items(), colours(models).values(), strict=True)
    ):
        _strip(axes, place, 0.7, own["accuracy"], colour)
        strict = own["strict_accuracy"].mean()
        axes.hlines(strict, place - 0.35, place + 0.35, "black", ":", label="mean strict accuracy")
        if model in ZERO_SHOT:
            axes.plot(place + 0.43, ZERO_SHOT[model], "k<", markersize=6, label="published")
    axes.set_xticks(
        range(len(models)), [f"{short(m)}\n{len(own)} tasks" for m, own in models.items()]
    )
    axes.set_xlim(-0.6, len(models) - 0.4)
    return with_legend(figure)


def plot_clauses(rows: pd.DataFrame) -> Figure:
    models = split(rows, "model")
    figure = new_figure(max(5.5, 1.5 + 1.05 * len(models)), 3.8)
    axes = figure.add_subplot(ylim=(-0.02, 1.03), ylabel="Zero-shot accuracy")
    for place, own in enumerate(models.values()):
        conditional = own["task"].map(lambda task: TASKS[task].conditional)
        _strip(axes, place - 0.2, 0.36, own["accuracy"][~conditional], BLUE, "imperative")
        _strip(axes, place + 0.2, 0.36, own["accuracy"][conditional], RED, "conditional")
        axes.hlines(WITHHOLDING, place + 0.02, place + 0.38, "black", ":", label="never responding")
    axes.set_xticks(range(len(models)), [*map(short, models)])
    return with_legend(figure)


def _strip(
    axes: Axes, place: float, width: float, scores: "pd.Series[float]", colour: str, label: str = ""
) -> None:
    if len(scores):
        axes.bar(place, scores.mean(), width, color=colour, alpha=0.3, label=label)
        # Spread evenly by the golden ratio, so that the figure needs no seed.
        spread = (np.arange(len(scores)) * 0.618 + 0.5) % 1 - 0.5
        axes.scatter(place + 0.8 * width * spread, scores, 9, colour, linewidths=0)


def plot_tasks(rows: pd.DataFrame) -> Figure:
    models = rows["model"].unique()
    table = rows.pivot_table("accuracy", "model", "task").reindex(index=models, columns=[*TASKS])
    figure = new_figure(10.5, 1.9 + 0.3 * len(models))
    axes = figure.add_subplot()
    axes.patch.set(hatch="////", edgecolor="0.8")
    image = axes.imshow(table, "viridis", vmin=0, vmax=1, aspect="auto")
    axes.set_yticks(range(len(models)), [short(model, 30) for model in models])
    name_tasks(axes, [*TASKS])
    figure.colorbar(image, label="Accuracy", pad=0.01, aspect=3 + 2 * len(models))
    return figure


def plot_learning(rows: pd.DataFrame) -> Figure:
    figure, models = new_figure(7, 4), split(rows, "model")
    axes = figure.add_subplot(ylim=(0, 1.01), xlabel="Updates on the new task", ylabel="Accuracy")
    for (model, own), colour in zip(models.items(), colours(models).values(), strict=True):
        own, label = own.sort_values("updates"), f"{short(model, 30)} ({own['tasks'].max()} tasks)"
        axes.plot(own["updates"], own["accuracy"], color=colour, label=label)
    return with_legend(figure)


def plot_confusion(rows: pd.DataFrame) -> Figure:
    who, tasks = rows.iloc[0], [task for task in TASKS if task in {*rows["task"]}]
    figure = new_figure(9, 2.1 + 0.135 * len(tasks))
    figure.suptitle(
        f"{who['model']} ({who['recipe']}); held out of: {who['held_out_of']}", fontsize=9
    )
    axes = figure.add_subplot(xlabel="The sentence is an instruction for", ylabel="Task described")
    shares = rows.set_index("task").loc[tasks, [*TASKS, NOVEL]]
    image = axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto")
    axes.axvline(len(TASKS) - 0.5, color="black", linewidth=0.6)
    axes.set_yticks(range(len(tasks)), tasks, fontsize=7)
    name_tasks(axes, [*TASKS, NOVEL])
    figure.colorbar(image, label="Share", pad=0.04, shrink=0.6, aspect=4 + len(tasks) // 3)
    return figure


def name_tasks(axes: Axes, names: Sequence[str]) -> None:
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
