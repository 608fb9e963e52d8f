"""The figures of a grammar study."""

from collections.abc import Iterable, Iterator
from itertools import cycle, product
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis._style import STYLE, chance_line, with_legend
from analysis.curves._results import GrammarResults
from analysis.curves.means import PARTICIPANTS, YOKED
from analysis.curves.networks import CELL, at_budget
from analysis.curves.paper import BIGRAM, FF, RNN, in_words
from experiments.common.figures import SIMULATED, save_png_and_pdf

# The paper's blue and red, in shades that stay apart with colour blindness.
_LOOKS = {
    FF: ("#0072b2", "s"),
    RNN: ("#d55e00", "^"),
    PARTICIPANTS: ("black", "o"),
    BIGRAM: ("0.5", "."),
}
_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933", "#332288")
_MARKERS = "Dv<>P"


def look(agent: str, agents: Iterable[str]) -> dict[str, Any]:
    """A colour and a marker, which differ from those of the other `agents`."""
    others = sorted({agent, *agents} - {*_LOOKS})
    spare = dict(zip(others, zip(cycle(_COLOURS), cycle(_MARKERS)), strict=False))
    return dict(zip(("color", "marker"), (spare | _LOOKS)[agent], strict=True))


def save_figures(results: GrammarResults) -> None:
    """Write every figure as PNG and PDF into the run's figures folder."""
    plots = {"curves": plot_curves, "lengths": plot_lengths, "novelty": plot_novelty}
    if len(results.distances):
        plots["distances"] = plot_distances
    with mpl.rc_context(STYLE):
        figures = {name: plot(results) for name, plot in plots.items()}
        for budget in results.cells["parameters"].dropna().astype(int).unique():
            figures[f"maps_{budget}"] = plot_maps(results, budget)
        for name, figure in figures.items():
            save_png_and_pdf(figure, results.folder / "figures", name)


def plot_curves(results: GrammarResults) -> Figure:
    over = "seeds or participants" if len(results.distances) else "seeds"
    figure = _figure(results, f"Learning curves, with standard errors over {over}")
    for axes, curves in _panels(figure, results, results.mean_curves, "Trials", "Accuracy"):
        for agent, curve in curves.groupby("agent"):
            style = _style(str(agent), results)
            axes.errorbar(curve["trials"], curve["accuracy"], curve["sem"], elinewidth=0.8, **style)
        chance_line(axes)
        if curves["trials"].nunique() <= 6:
            axes.set_xticks(curves["trials"].unique())
    return with_legend(figure)


def plot_lengths(results: GrammarResults) -> Figure:
    figure = _figure(results, "Accuracy by string length, averaged over the learning curve")
    for axes, curves in _panels(figure, results, results.mean_lengths, "Letters", "Accuracy"):
        for agent, curve in curves.groupby("agent"):
            axes.plot(curve["length"], curve["accuracy"], **_style(str(agent), results))
        chance_line(axes)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return with_legend(figure)


def plot_novelty(results: GrammarResults) -> Figure:
    figure = _figure(results, "Test strings that did and did not occur in training")
    label = "Balanced accuracy"
    for axes, curves in _panels(figure, results, results.chosen_curves, "Trials", label):
        for architecture, rows in curves.groupby("architecture"):
            for kind, dashes in (("seen", {}), ("novel", {"linestyle": "--", "mfc": "white"})):
                curve = rows.groupby("trials")[f"{kind}_balanced_accuracy"].mean().dropna()
                style: dict[str, Any] = {**_style(str(architecture), results), **dashes}
                if len(curve):
                    style["label"] += f", {kind}"
                    axes.plot(curve, **style)
        chance_line(axes)
    return with_legend(figure)


def plot_distances(results: GrammarResults) -> Figure:
    figure = _figure(results, "Distance from the participants' curve; lower is closer")
    for axes, rows in _panels(figure, results, results.distances, "", "Mean gap in accuracy"):
        for position, over in enumerate(("trials", "length")):
            bars = rows[rows["over"] == over]
            step = 0.85 / max(len(bars), 5)
            for index, (agent, gap) in enumerate(zip(bars["agent"], bars["mean_gap"], strict=True)):
                style = _style(agent, results)
                axes.bar(
                    position + step * (index - (len(bars) - 1) / 2),
                    gap,
                    0.88 * step,
                    facecolor="white" if agent.endswith(YOKED) else style["color"],
                    edgecolor=style["color"],
                    label=style["label"],
                )
        axes.set_xticks([0, 1], ["over trials", "over length"])
    return with_legend(figure)


def plot_maps(results: GrammarResults, budget: int) -> Figure:
    """Depth × rate maps of the accuracy that each grammar's cells were chosen by."""
    cells = results.cells[results.cells["parameters"] == budget]
    chosen = results.chosen[results.chosen["parameters"] == budget]
    figure = _figure(results, f"Accuracy at the end of training, {budget:,} parameters")
    n_rows, n_columns = chosen["grammar"].nunique(), chosen["architecture"].nunique()
    figure.set_size_inches(2.4 + 3.6 * n_columns, 0.9 + 1.8 * n_rows)
    grid = figure.subplots(n_rows, n_columns, squeeze=False)
    top = max(cells[["accuracy", "validation_accuracy"]].to_numpy().max(), 0.6)
    for axes, cell in zip(grid.flat, chosen.to_dict("records"), strict=True):
        score = "accuracy" if cell["chosen_by"] == PARTICIPANTS else "validation_accuracy"
        family = cells[(cells[CELL[:2]] == [cell["grammar"], cell["architecture"]]).all(axis=1)]
        table = family.pivot(index="layers", columns="learning_rate", values=score)
        image = axes.imshow(table, vmin=0.5, vmax=top, origin="lower", aspect="auto")
        spot = table.columns.get_loc(cell["learning_rate"]), table.index.get_loc(cell["layers"])
        axes.plot(*spot, "*", color="white", mec="black", ms=12, label="chosen cell", clip_on=False)
        diverged = family.pivot(index="layers", columns="learning_rate", values="n_diverged")
        if diverged.any(axis=None):
            axes.plot(*np.nonzero(diverged.T), "x", color="0.7", ms=4, label="some seeds diverged")
        ticks = np.unique(np.linspace(0, table.shape[1] - 1, 5).round().astype(int))
        axes.set_xticks(ticks, [f"{rate:.2g}" for rate in table.columns[ticks]])
        axes.set_yticks(range(len(table)), table.index)
        name = in_words(cell["architecture"])
        strings = "test" if score == "accuracy" else "validation"
        axes.set(title=fill(f"{cell['grammar']}: {name} ({strings})", 40), ylabel="Layers")
    for axes in grid[-1]:
        axes.set_xlabel("Learning rate")
    figure.colorbar(image, ax=grid, label="Mean accuracy", extend="min", aspect=12 * n_rows)
    return with_legend(figure)


def _figure(results: GrammarResults, title: str) -> Figure:
    figure = Figure(layout="constrained")
    rules = {
        "validation": "Cells chosen on validation accuracy",
        PARTICIPANTS: "Cells chosen nearest the participants' last block",
    }
    notes = [rules[rule] for rule in results.chosen["chosen_by"].unique()]
    if len(notes) > 1:
        notes = [f"{rules[PARTICIPANTS]},", "or without participants on validation"]
    figure.suptitle("\n".join([title, *notes, *[SIMULATED] * results.simulated]))
    return figure


def _panels(
    figure: Figure, results: GrammarResults, table: pd.DataFrame, xlabel: str, ylabel: str
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """A panel for each budget and grammar, with its rows and those that have no budget."""
    budgets = [*results.chosen["parameters"].dropna().unique()] or [0]
    grammars = table["grammar"].unique()
    n_columns = len(budgets) if len(budgets) > 1 else min(len(grammars), 4)
    n_rows = ceil(len(budgets) * len(grammars) / n_columns)
    figure.set_size_inches(max(2.6 * n_columns, 5.5), 1.3 + 2.5 * n_rows)
    first = None
    for index, (grammar, budget) in enumerate(product(grammars, budgets)):
        axes = figure.add_subplot(n_rows, n_columns, index + 1, sharey=first, xlabel=xlabel)
        first = first or axes
        title = fill(f"Grammar {grammar}", 24)
        axes.set_title(title + f"\n{budget:,} parameters" * (len(budgets) > 1))
        axes.set_ylabel("" if index % n_columns else ylabel)
        yield axes, at_budget(table[table["grammar"] == grammar], budget)


def _style(agent: str, results: GrammarResults) -> dict[str, Any]:
    kind = agent.removesuffix(YOKED)
    label = f"{kind} baseline" if kind == BIGRAM else in_words(kind)
    style = look(kind, results.chosen["architecture"]) | {"ms": 4}
    if kind != agent:
        return style | {"label": f"{label}, yoked", "linestyle": "--", "mfc": "white", "lw": 0.9}
    if kind == PARTICIPANTS:
        return style | {"label": "simulated " * results.simulated + label, "lw": 2, "zorder": 5}
    return style | {"label": label, "linestyle": ":" if kind == BIGRAM else "-"}
