"""Saving figures."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments.common.errors import InputError
from experiments.common.files import replacing

FORMATS = ("png", "pdf", "svg")
SIMULATED = "SIMULATED PARTICIPANTS"


def check_figure_path(path: Path) -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in .{', .'.join(FORMATS)}.")


def save_figure(figure: Figure, path: Path) -> None:
    check_figure_path(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")


def save_png_and_pdf(figure: Figure, folder: Path, name: str) -> None:
    """For a figure with a layout engine."""
    for suffix in ("png", "pdf"):
        with replacing(folder / f"{name}.{suffix}") as scratch:
            figure.savefig(scratch, format=suffix, dpi=200)
        figure.set_layout_engine("none")  # Solving the layout again would double the time.
