"""Saving figures."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments._errors import InputError
from experiments._files import replacing

FORMATS = ("png", "pdf", "svg")
SIMULATED = "SIMULATED PARTICIPANTS"


def check_figure_path(path: Path) -> None:
    if path.suffix[1:].lower() not in FORMATS:
        raise InputError(f"{path}: a figure's name must end in .{', .'.join(FORMATS)}.")


def save_figure(figure: Figure, path: Path, dpi: int = 150) -> None:
    check_figure_path(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=dpi, bbox_inches="tight")
