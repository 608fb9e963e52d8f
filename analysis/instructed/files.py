"""One table of an instructed or production run, checked cell by cell."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.numbers import read_numbers
from experiments.common.tables import folded, parse_flag, read_table
from experiments.tasks import TASKS
from experiments.tasks.structure import dichotomies, holdouts
from experiments.tasks.table import find_task

WHO = ["model", "recipe", "holdout", "seed"]
SPEAKER = [*WHO, "production", "variant"]
SCORES = ["accuracy", "strict_accuracy"]
CONDITIONS = ["trained", "validation", "zero_shot", "swapped", "compositional"]
NOVEL = "novel"
# Where the p of a ccgp.csv comes from: the harder of two nulls, or in older tables one alone.
BOTH_NULLS, PERMUTATION_ONLY = "both", "permutation"


class Columns(NamedTuple):
    """Besides those that name the network. No two of a network's rows have the same `key`."""

    key: list[str]
    numbers: list[str]
    text: tuple[str, ...] = ()


NETWORK_TABLES = {
    "performance": Columns(["task", "condition"], SCORES),
    "networks": Columns([], ["steps", "converged", "training_core_seconds"], ("precision",)),
    "holdout_curves": Columns(["task", "updates"], ["trials", *SCORES]),
    "ccgp": Columns(
        ["condition", "layer", "task", "dichotomy"],
        ["ccgp", "parallelism", "null_mean", "p"],
        ("p_null",),
    ),
    "similarity": Columns(["layer", "relation"], ["similarity"]),
    "similarity_maps": Columns(["layer", "task", "other"], ["similarity"]),
    "components": Columns([], ["pc1", "pc2", "variance"], ("panel", "task", "held_out")),
    "tuning": Columns(["panel", "task", "direction"], ["unit", "activity"], ("held_out",)),
}
PRODUCTION_TABLES = {
    "partners": Columns(
        ["held_out_of", "partner_holdout", "partner_seed", "task", "given"],
        SCORES,
        ("partner", "sentence"),
    ),
    "confusion": Columns(["held_out_of", "task"], [*TASKS, NOVEL]),
    "speakers": Columns(["held_out_of"], ["steps", "training", "validation"]),
    "feedback": Columns(["task", "vector"], ["draws", *SCORES], ("passed",)),
}
_MAY_BE_EMPTY = {"converged", "validation", "variance", "sentence"}
_IF_ABSENT = {"complete": "1", "p_null": PERMUTATION_ONLY}
_DICHOTOMIES = {folded(name): name for name in dichotomies()}
_OURS = re.compile(r"(simple|structure|bow|s?bert|gpt|clip|blank)(-[a-z]+)*", re.IGNORECASE)
_SHARES = {*SCORES, "ccgp", "p", *TASKS, NOVEL}


def run_name(run: Path, folder: Path) -> str:
    """With the folders between, since runs of two recipes may have one name."""
    return folder.resolve().name if run == folder else run.relative_to(folder).as_posix()


def read_part(path: Path, who: list[str], columns: Columns) -> pd.DataFrame:
    """Indexed by the row in the file. A row that is there twice counts once."""
    key, text = [*who, *columns.key], [*columns.text]
    names = [*key, *text, *columns.numbers]
    table = read_table(path, [n.lower() for n in names if n not in _IF_ABSENT], [*_IF_ABSENT])
    found: dict[str, pd.Series[Any]] = {}
    for name in [*names, "complete"]:
        absent = _IF_ABSENT.get(name, "")
        cells = {line: row.get(name.lower(), absent) for line, row in table.rows.items()}
        if name in columns.numbers or name in ("updates", "direction"):
            found[name] = read_numbers(path, name, cells)
        else:
            found[name] = _labels(path, name, cells)
        if name not in _MAY_BE_EMPTY and (empty := found[name].isna()).any():
            raise InputError(f"{path}, row {empty.idxmax()}, column {name}: the value is missing.")
        if name in _SHARES and (outside := ~found[name].between(0, 1)).any():
            raise InputError(
                f"{path}, row {outside.idxmax()}, column {name}: expected a share from 0 to 1; "
                f"got {found[name][outside].iloc[0]:g}."
            )
    rows = pd.DataFrame(found).drop_duplicates()
    if (columns.key or "steps" in rows) and (again := rows.duplicated(key)).any():
        raise InputError(
            f"{path}, row {again.idxmax()}: an earlier row has the same {', '.join(key)}, "
            "but other values."
        )
    return rows


def _labels(path: Path, column: str, cells: Mapping[int, str]) -> "pd.Series[str]":
    meanings: dict[str, object] = {"": None}
    for line, cell in cells.items():
        try:
            if cell not in meanings:
                meanings[cell] = _PARSERS.get(column, str)(cell)
        except ValueError as error:
            cause = (
                error if isinstance(error, InputError) else f"expected {error}; got {cell!r:.60}."
            )
            raise InputError(f"{path}, row {line}, column {column}: {cause}") from None
    return pd.Series([meanings[cell] for cell in cells.values()], [*cells])


def _whole(cell: str) -> int:
    if not re.fullmatch(r"-?\d{1,18}", folded(cell)):
        raise ValueError("a whole number")
    return int(folded(cell))


def _one_of(*levels: str) -> Callable[[str], str]:
    def parse(cell: str) -> str:
        if (level := folded(cell)) not in levels:
            raise ValueError(f"one of {', '.join(levels)}")
        return level

    return parse


_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["task", "other", "panel"], lambda cell: find_task(cell).name),
    **dict.fromkeys(["seed", "partner_seed", "vector"], _whole),
    **dict.fromkeys(["complete", "held_out", "passed"], parse_flag),
    **dict.fromkeys(["holdout", "partner_holdout"], _one_of(*holdouts())),
    "condition": _one_of(*CONDITIONS),
    "p_null": _one_of(BOTH_NULLS, PERMUTATION_ONLY),
    "held_out_of": _one_of("nothing", "sensorimotor", "both"),
    "given": _one_of("any", NOVEL, "example", "vectors", "instructions"),
    "partner": _one_of("itself", "all tasks", "task held out", "family held out"),
    **dict.fromkeys(["layer", "relation"], folded),
    "dichotomy": lambda cell: _DICHOTOMIES.get(folded(cell), cell),
    # Only our own names, since letter case may tell two folders apart.
    "model": lambda cell: cell.lower() if _OURS.fullmatch(cell) else cell,
    "recipe": lambda cell: cell.lower() if cell.isalpha() else cell,
}
