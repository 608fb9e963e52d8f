"""All the instructed and production runs under a folder, as one set of tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.instructed._recipes import name_recipes
from analysis.instructed.files import (
    NETWORK_TABLES,
    PRODUCTION_TABLES,
    SPEAKER,
    WHO,
    Columns,
    read_part,
    run_name,
)
from experiments.common.errors import InputError
from experiments.common.files import RUN_FORMAT_VERSION, folders_below, read_record
from experiments.common.tables import list_names
from experiments.tasks.structure import NO_HOLDOUT, holdouts

GROUPS, FAMILIES = "groups", "family sets"
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Runs:
    """
    Attributes
    ----------
    tables : by name; empty where no run has one. `recipe` names all that must not be averaged
        together, and `design` is GROUPS, FAMILIES or "none".
    notes : what a reader should know of the files
    """

    tables: Tables
    notes: list[str]


def read_runs(folder: Path) -> Runs:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the --out of fit_instructed.py.")
    notes: list[str] = []
    runs = dict(_read_all(folder, NETWORK_TABLES, WHO, notes))
    if not runs:
        raise InputError(
            f"{folder} holds no performance.csv with results, in it or in a folder below. "
            "Train networks with modeling/fit_instructed.py."
        )
    for run, tables in runs.items():
        notes += _check_tasks(run, folder, tables["performance"])
    notes += name_recipes(runs, {run: _record(run).get("settings", {}) for run in runs}, folder)
    spoken = dict(_read_all(folder, PRODUCTION_TABLES, SPEAKER, notes))
    tables = _joined(runs, NETWORK_TABLES, WHO, notes) | _joined(
        spoken, PRODUCTION_TABLES, SPEAKER, notes
    )
    return Runs(
        {name: rows.assign(design=rows["holdout"].map(_design)) for name, rows in tables.items()},
        notes,
    )


def _design(holdout: str) -> str:
    return GROUPS if holdout.isdecimal() else NO_HOLDOUT if holdout == NO_HOLDOUT else FAMILIES


def _read_all(
    folder: Path, layout: Mapping[str, Columns], who: list[str], notes: list[str]
) -> Iterator[tuple[Path, Tables]]:
    """A run is a folder that has the first of these tables."""
    first = next(iter(layout))
    for run in folders_below(folder):
        if not any((run / name).exists() for name in (f"{first}.csv", f"units/{first}")):
            continue
        unfinished = _record(run).get("status", "complete") != "complete"
        if unfinished:
            notes.append(
                f"The run {run_name(run, folder)} is not complete. What it has so far is shown."
            )
        tables = {
            name: pd.concat(parts)
            for name, columns in layout.items()
            if (
                parts := [
                    rows
                    for path in _paths(run, name, unfinished)
                    if len(rows := read_part(path, who, columns))
                ]
            )
        }
        if first in tables:
            yield run, tables


def _paths(run: Path, table: str, unfinished: bool) -> list[Path]:
    """A run joins its units only at the end, so until then they are newer than its tables."""
    whole, parts = run / f"{table}.csv", sorted(run.glob(f"units/{table}/*.csv"))
    if parts and table in NETWORK_TABLES and (unfinished or not whole.exists()):
        finished = {part.stem for part in run.glob("units/performance/*.csv")}
        # A network that was stopped early may have been trained to its end since.
        return [part for part in parts if part.stem.rpartition("_stopped")[0] not in finished]
    return [whole] if whole.exists() else []


def _record(run: Path) -> dict[str, Any]:
    return read_record(run / "run.json", RUN_FORMAT_VERSION) if (run / "run.json").exists() else {}


def _check_tasks(run: Path, folder: Path, performance: pd.DataFrame) -> Iterator[str]:
    """Refuse tasks that a network's hold-out lacks, and note those that the table lacks."""
    due, lost = holdouts() | _record(run).get("settings", {}).get("holdouts", {}), set[str]()
    for holdout, network in performance.groupby("holdout"):
        for _, rows in network.groupby(WHO):
            found, wanted = {*rows["task"][rows["condition"] == "zero_shot"]}, {*due[str(holdout)]}
            if found - wanted:
                raise InputError(
                    f"{run}: performance.csv has {min(found - wanted)} as zero_shot in hold-out "
                    f"{holdout}, which does not hold that task out."
                )
            lost |= wanted - found
    if lost:
        names = list_names(sorted(lost))
        yield f"The run {run_name(run, folder)} lacks zero-shot rows of {names}."


def _joined(
    runs: Mapping[Path, Tables], layout: Mapping[str, Columns], who: list[str], notes: list[str]
) -> Tables:
    """A network that is in two runs counts once, if its scores are the same in both."""
    first, columns = next(iter(layout.items()))
    seen: dict[object, tuple[Path, pd.DataFrame]] = {}
    n_copies = 0
    for run, tables in runs.items():
        for network, rows in tables[first].groupby(who):
            scores = rows.set_index(columns.key)[columns.numbers].sort_index()
            earlier, its_scores = seen.setdefault(network, (run, scores))
            n_copies += earlier != run
            if not scores.equals(its_scores):
                name = ", ".join(f"{column} {rows[column].iloc[0]}" for column in WHO)
                raise InputError(
                    f"{earlier} and {run} both have {name}, with different scores. "
                    "Those are not two seeds, so move one of them out of the folder."
                )
    if n_copies:
        notes.append(
            f"Copies in {first}.csv of networks in other folders, counted once: {n_copies}."
        )
    joined = {}
    for name, (key, numbers, text) in layout.items():
        parts = [
            tables[name].assign(run=n) for n, tables in enumerate(runs.values()) if name in tables
        ]
        if parts:
            rows = pd.concat(parts, ignore_index=True)
            joined[name] = rows[rows["run"] == rows.groupby(who)["run"].transform("min")].drop(
                columns="run"
            )
        else:
            joined[name] = pd.DataFrame(columns=[*who, *key, *text, *numbers, "complete"])
    return joined
