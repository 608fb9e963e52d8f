"""From the text in a session file's cells to values."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.tables import is_missing, parse_flag
from experiments.sessions.format import FILE_STEM, QUESTIONNAIRE_MARK

MAX_SECONDS = 86_400
_FLAGS = ("response", "correct", "interrupted", "score")
_MEASURES = ("rt", "onset", "fixation_duration", "feedback_duration", "sensitivity", "specificity")
_COUNTS = ("confidence", "sitting")
_NULLABLE = {
    **dict.fromkeys(_FLAGS, "boolean"),
    **dict.fromkeys(_MEASURES, "float64"),
    **dict.fromkeys(_COUNTS, "Int64"),
}


def to_frame(path: Path, rows: list[dict[str, Any]], ours: tuple[str, ...]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table = table[sorted(table.columns, key=lambda name: (*ours, name).index(name))]
    named = FILE_STEM.match(path.stem.replace(QUESTIONNAIRE_MARK, ""))
    if rows and named and named["participant"].isdecimal():
        # A spreadsheet turns 007 into 7, but leaves the file's name alone.
        stripped = named["participant"].lstrip("0") or "0"
        table["participant"] = table["participant"].replace(stripped, named["participant"])
    return table.astype({name: _NULLABLE[name] for name in ours if rows and name in _NULLABLE})


def parse_cells(
    path: Path, row: int, cells: dict[str, str], ours: tuple[str, ...]
) -> dict[str, Any]:
    """Parse the columns that are `ours`. Any other is the user's, and stays text."""
    values: dict[str, Any] = dict(cells)
    for column in ours:
        cell = cells[column]
        try:
            absent = column in _NULLABLE and is_missing(cell)
            values[column] = None if absent else _PARSERS.get(column, str)(cell)
        except ValueError as expected:
            raise InputError(
                f"{path}, row {row}, column {column}: expected {expected}; got {cell!r:.60}."
            ) from None
    return values


def parse_trial(
    path: Path, row: int, cells: dict[str, str], ours: tuple[str, ...]
) -> dict[str, Any]:
    trial = parse_cells(path, row, cells, ours)
    correct = None if trial["response"] is None else trial["response"] == trial["grammatical"]
    # PsychoPy and people both score a missing answer as 0; here it is no answer at all.
    if trial["correct"] not in (None, bool(correct)):
        raise InputError(
            f"{path}, row {row}, column correct: {cells['correct']!r} contradicts grammatical "
            f"{cells['grammatical']!r} and response {cells['response']!r}."
        )
    return {**trial, "correct": correct, "file": str(path), "row": row}


def _name(cell: str) -> str:
    if not cell:
        raise ValueError("a name")
    return cell


def parse_count(cell: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", cell)):
        raise ValueError("a whole number")
    return int(match[1])


def parse_measure(cell: str, scale: float = 1) -> float:
    if re.fullmatch(r"(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", cell, re.IGNORECASE):
        value = scale * float(cell.replace(",", "."))
        if value <= MAX_SECONDS:
            return value
    raise ValueError("a number, such as 1.204 (if a spreadsheet changed it, use the original file)")


_PARSERS: dict[str, Callable[[str], object]] = {
    "participant": _name,
    "grammar": _name,
    "phase": lambda cell: _name(cell).lower(),
    "block": parse_count,
    "trial": parse_count,
    "item": parse_count,
    "question": str.lower,
    **dict.fromkeys(("grammatical", "simulated", *_FLAGS), parse_flag),
    **dict.fromkeys(_MEASURES, parse_measure),
    **dict.fromkeys(_COUNTS, parse_count),
}
