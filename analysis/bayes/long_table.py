"""A user's long table, from a file."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from experiments.common.errors import InputError, warn
from experiments.common.tables import folded, is_missing, read_table

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_long_table(path: Path, dv: str, labels: Sequence[str]) -> pd.DataFrame:
    """The outcome as numbers and the `labels` as text, indexed by the row in the file."""
    names = [dv, *labels]
    table = read_table(path, [name.lower() for name in names], foreign=True)
    cells = {name: {n: row[name.lower()] for n, row in table.rows.items()} for name in names}
    columns = {name: _labels(path, name, cells[name]) for name in labels}
    return pd.DataFrame({dv: read_numbers(path, dv, cells[dv]), **columns})


def read_numbers(path: Path, column: str, cells: dict[int, str]) -> "pd.Series[float]":
    values = dict.fromkeys(cells, math.nan)
    for row, cell in cells.items():
        if _NUMBER.fullmatch(cell):
            values[row] = float(cell.replace(",", "."))
        if not (math.isfinite(values[row]) or is_missing(cell)):
            raise InputError(
                f"{path}, row {row}, column {column}: expected a number; got {cell!r:.60}."
            )
    marks = {mark: [cell for cell in cells.values() if mark in cell] for mark in ".,"}
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in cells.values())
    for mark, marked in marks.items():
        # Beside 873 or 0.5, a value such as 1,204 may be a thousand times what it seems.
        doubtful = has_hundreds or (mark == "," and marks["."])
        if doubtful and marked and all(map(_GROUPED.fullmatch, marked)):
            row = next(row for row, cell in cells.items() if cell == marked[0])
            raise InputError(
                f"{path}, row {row}, column {column}: {marked[0]!r} may have a decimal mark or a "
                "thousands separator. Save the numbers without separators."
            )
    return pd.Series(values, dtype=float)


def _labels(path: Path, column: str, cells: dict[int, str]) -> "pd.Series[str]":
    """Only an empty cell is missing: a level may be called none, or NA."""
    spellings: dict[object, str] = {}
    for row, cell in cells.items():
        key = folded(" ".join(cell.split()))
        key = re.sub(r"^0+(?=\d)", "", key)
        if spellings.setdefault(key, cell) != cell:
            raise InputError(
                f"{path}, row {row}, column {column}: {cell!r} and {spellings[key]!r} look like "
                "one level. Spell them alike, or make them clearly different."
            )
    if gaps := [cell for cell in spellings.values() if cell in ("NA", "#N/A", "NaN", "nan")]:
        warn(f"{path}: {gaps[0]} is a level of {column}. If it means missing, remove its rows.")
    return pd.Series({row: cell or None for row, cell in cells.items()}, dtype=object)
