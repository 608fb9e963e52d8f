"""What all figures have in common."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Names of grammars and models are the user's text.
}


def chance_line(axes: Axes, level: float = 0.5) -> None:
    axes.axhline(level, color="0.85", linewidth=0.8, zorder=0)


def with_legend(figure: Figure, n_columns: int = 0) -> Figure:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    n_columns = n_columns or (6 if figure.get_figwidth() > 9 else 3)
    # Many learners have long labels, and more rows than the panels can give up.
    n_columns -= len(entries) > 3 * n_columns
    n_more_rows = max(-(-len(entries) // n_columns) - 3, 0)
    figure.set_figheight(figure.get_figheight() + 0.25 * n_more_rows)
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=n_columns, frameon=False
    )
    return figure
