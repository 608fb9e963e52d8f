"""A finished grammar run, opened for analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.curves.closeness import ARCHITECTURES, Search
from analysis.curves.networks import CELL, REBUILD, read_in_parts
from experiments.common.errors import InputError
from experiments.common.files import RUN_FORMAT_VERSION, read_record
from experiments.grammars import Grammar
from experiments.grammars.definition import build_grammar

PAPER_BUDGET = 31_000
_SCORES = [*CELL, "seed", "trials", "validation_accuracy", "accuracy"]


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict[str, Any]
    versions: dict[str, str]
    grammars: dict[str, Grammar]
    curves: pd.DataFrame

    @property
    def budget(self) -> int:
        """The one that a report leads with: the paper's, or the nearest to it."""
        return int(min(self.settings["parameters"], key=lambda n: abs(n - PAPER_BUDGET)))

    def search(self, grammar: str, budget: int, until: int) -> Search:
        if missing := set(ARCHITECTURES) - set(self.settings["architectures"]):
            raise InputError(f"The run has no {missing.pop()} networks, so none can be compared.")
        curves = self.curves[(self.curves["grammar"] == grammar) & (self.curves["trials"] <= until)]
        return Search.from_curves(curves[curves["parameters"] == budget])


def open_run(folder: Path, only: Sequence[str] = ()) -> Run:
    """With the grammars that are named in `only`, or with all."""
    path = folder / "run.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no run.json.")
    record = read_record(path, RUN_FORMAT_VERSION)
    settings = record.get("settings")
    if not isinstance(settings, dict) or settings.get("study") != "grammar":
        raise InputError(f"{path} is not the record of a grammar run.")
    if record.get("status") != "complete":
        raise InputError(f"{folder} is incomplete. Finish it with the command that began it.")
    for name in ("curves", "lengths", "baseline"):
        if not (folder / f"{name}.csv").is_file():
            raise InputError(f"{folder} has no {name}.csv. {REBUILD}")
    counts = [len(settings[key]) for key in ("architectures", "parameters", "layers")]
    n_points = sum(map(len, settings["checkpoints"].values()))
    expected = prod([*counts, settings["n_learning_rates"], settings["n_seeds"], n_points])
    curves = pd.concat(part[_SCORES] for part in read_in_parts(folder / "curves.csv"))
    if len(curves) != expected or len(curves.dropna().drop_duplicates(_SCORES[:-2])) != expected:
        raise InputError(
            f"{folder / 'curves.csv'} should have {expected:,} whole, different rows. {REBUILD}"
        )
    grammars = {
        name: build_grammar(rules, path)
        for name, rules in settings["grammars"].items()
        if name.lower() in map(str.lower, only) or not only
    }
    if not grammars:
        raise InputError(
            f"{folder} has no grammar {only[0]}, only {', '.join(settings['grammars'])}."
        )
    return Run(folder, settings, record.get("versions", {}), grammars, curves)
