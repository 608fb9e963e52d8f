"""Figures of representations. Each takes one recipe's rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis._style import chance_line, with_legend
from analysis.instructed.geometry import EMBEDDING, SENSORIMOTOR
from analysis.instructed.similarity import RELATIONS
from analysis.report.instructed._plots import BLUE, GREEN, ORANGE, RED, colours, new_figure, short
from analysis.report.instructed._shared import split, where
from experiments.tasks import TASKS

_FOUR = (RED, BLUE, GREEN, ORANGE)
# A grid with more rows would take longer to draw than all the rest of the report.
MAX_ROWS = 4


def plot_layers(rows: pd.DataFrame) -> Figure:
    figure, models, layers = new_figure(7.5, 4), split(rows, "model"), _ordered(rows["layer"])
    kind = "held-out" if rows["condition"].iloc[0] == "zero_shot" else "trained"
    axes = figure.add_subplot(xlabel="Layer", ylabel=f"CCGP of {kind} tasks")
    for (model, own), colour in zip(models.items(), colours(models).values(), strict=True):
        scores = own.set_index("layer")["ccgp"].reindex(layers).reset_index(drop=True).dropna()
        label = f"{short(model, 30)} ({own['tasks'].max()} tasks)"
        axes.plot(scores, "o-", markersize=4, color=colour, label=label)
    chance_line(axes)
    _name_layers(axes, layers)
    return with_legend(figure)


def plot_correlation(rows: pd.DataFrame) -> Figure:
    figure, models = new_figure(5.5, 4.6), split(rows, "model")
    axes = figure.add_subplot(xlabel="Sensorimotor CCGP", ylabel="Zero-shot accuracy")
    for (model, own), colour in zip(models.items(), colours(models).values(), strict=True):
        axes.scatter(
            own["ccgp"],
            own["accuracy"],
            16,
            colour,
            alpha=0.8,
            linewidths=0,
            label=short(model, 30),
        )
    return with_legend(figure)


def plot_components(rows: pd.DataFrame) -> Figure:
    figure = Figure(layout="constrained")
    for axes, panel in _grid(figure, rows, "PC 1", "PC 2"):
        for (task, own), colour in zip(_members(panel), _FOUR, strict=False):
            marker = "x" if own["held_out"].iloc[0] else "."
            axes.plot(own["pc1"], own["pc2"], marker, markersize=4, color=colour, label=task)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"{np.nan_to_num(panel['variance'].iloc[0]):.0%} of variance", fontsize=8)
    return figure


def plot_tuning(rows: pd.DataFrame) -> Figure:
    figure = Figure(layout="constrained")
    for axes, panel in _grid(figure, rows, "Direction (°)", "Activity"):
        for (task, own), colour in zip(_members(panel), _FOUR, strict=False):
            line, own = "--" if own["held_out"].iloc[0] else "-", own.sort_values("direction")
            axes.plot(own["direction"], own["activity"], line, color=colour, label=task)
        axes.set(xlim=(0, 360), xticks=[0, 180, 360])
        axes.set_title(f"unit {panel['unit'].iloc[0]:.0f}", fontsize=8)
    return figure


def _members(panel: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return sorted(split(panel, "task").items(), key=lambda item: item[0] != panel["panel"].iloc[0])


def _grid(
    figure: Figure, rows: pd.DataFrame, x: str, y: str
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """A row for each model. A panel has a legend unless the one below has the same tasks."""
    models = split(rows, "model")
    # The rule models are the yardsticks, so they stay when others must go.
    kept = sorted(models, key=lambda m: m not in (next(iter(models)), "structure", "simple"))[
        :MAX_ROWS
    ]
    grid = [sorted(split(own, "panel").items()) for model, own in models.items() if model in kept]
    n_columns, names = max(map(len, grid)), [[name for name, _ in row] for row in grid]
    n_legends = sum(a != b for a, b in zip(names, [*names[1:], []], strict=True))
    figure.set_size_inches(0.4 + 2.05 * n_columns, 0.3 + 1.75 * len(grid) + 0.75 * n_legends)
    for row, panels in enumerate(grid):
        for column, (_, panel) in enumerate(panels):
            axes = figure.add_subplot(len(grid), n_columns, row * n_columns + column + 1)
            yield axes, panel
            if not column:
                axes.set_ylabel(f"{short(panel['model'].iloc[0], 22)}\n{y}")
            if names[row : row + 1] != names[row + 1 : row + 2]:
                axes.set_xlabel(x)
                axes.legend(
                    loc="upper center", bbox_to_anchor=(0.5, -0.32), fontsize=7, frameon=False
                )


def plot_similarity(rows: pd.DataFrame) -> Figure:
    models = [*split(rows, "model").items()][:MAX_ROWS]
    figure = new_figure(max(5.5, 0.5 + 2.6 * len(models)), 3.4)
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (model, own) in zip(panels, models, strict=True):
        layers = _ordered(own["layer"])
        table = own.pivot_table("similarity", "layer", "relation").reindex(
            index=layers, columns=[*RELATIONS]
        )
        for relation, colour in zip(RELATIONS, _FOUR, strict=True):
            axes.plot(table[relation].to_numpy(), ".-", color=colour, label=relation)
        chance_line(axes, 0)
        _name_layers(axes, layers)
        axes.set(title=short(model, 30), xlabel="Layer")
    panels[0].set_ylabel("Cosine")
    return with_legend(figure, 4 if len(models) > 2 else 2)


def plot_similarity_maps(rows: pd.DataFrame) -> Figure:
    models = [*split(rows, "model").items()][:MAX_ROWS]
    figure = new_figure(9.5, 0.7 + 2.7 * len(models))
    families = pd.Series([task.family for task in TASKS.values()])
    middles = families.index.to_series().groupby(families, sort=False).mean()
    for row, (model, own) in enumerate(models):
        for column, layer in enumerate(_ordered(own["layer"])[-3:]):
            half = where(own, layer=layer).pivot_table("similarity", "task", "other")
            half = half.reindex(index=[*TASKS], columns=[*TASKS])
            axes = figure.add_subplot(len(models), 3, 3 * row + column + 1)
            image = axes.imshow(half.fillna(half.T), "RdBu_r", vmin=-1, vmax=1)
            axes.set_title(f"{short(model, 30)}, {'layer ' * layer.isdecimal()}{layer}", fontsize=9)
            axes.set_yticks(
                middles, middles.index if not column else [""] * len(middles), fontsize=7
            )
            axes.set_xticks(middles, middles.index, fontsize=7, rotation=30, ha="right")
    figure.colorbar(image, ax=figure.axes, label="Cosine", shrink=0.6)
    return figure


def _ordered(layers: Iterable[str]) -> list[str]:
    last = {EMBEDDING: 1, SENSORIMOTOR: 2}
    return sorted({*layers}, key=lambda name: (last.get(name, 0), name.zfill(4)))


def _name_layers(axes: Axes, layers: list[str]) -> None:
    every = 1 + len(layers) // 16
    shown = {n: name for n, name in enumerate(layers) if n % every == 0 or not name.isdecimal()}
    axes.set_xticks([*shown], [*shown.values()], fontsize=7)
    for label in axes.get_xticklabels():
        if not label.get_text().isdecimal():
            label.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
