"""Finding the trials among the rows of another program's table."""

import html
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.common.errors import InputError, warn
from experiments.common.tables import Table, is_missing, list_names, parse_flag, read_table
from experiments.grammars import Grammar
from experiments.sessions._cells import parse_count, parse_measure
from experiments.sessions.importing._mapping import MAPPABLE, ColumnMap, items, plain

Row = dict[str, str]


def _without_markup(cell: str) -> str:
    """jsPsych records a stimulus as the HTML that showed it."""
    return html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", "", cell)).strip()


def _milliseconds(cell: str) -> float:
    if re.fullmatch(r"[1-9][.,]\d{3}", cell):
        raise ValueError("milliseconds without a thousands separator")
    return parse_measure(cell, scale=0.001)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "participant": str,
    "phase": str.lower,
    "block": plain,
    "trial": parse_count,
    "string": _without_markup,
    **dict.fromkeys(("grammatical", "response", "correct", "simulated"), parse_flag),
}


@dataclass(frozen=True)
class ForeignFile:
    """`trials` has our columns, as far as the file gives them; both are keyed by the row."""

    path: Path
    found: str
    sources: dict[str, list[str]]
    trials: dict[int, dict[str, Any]]
    dropped: dict[int, str]


def read_foreign(
    path: Path, mapping: ColumnMap, label: str, grammar: Grammar | None, in_ms: bool
) -> ForeignFile:
    if path.suffix.lower() in (".json", ".xls", ".ods", ".psydat", ".log"):
        raise InputError(f"{path}: only CSV and .xlsx tables can be imported.")
    required = mapping.required or ["response"]
    siblings = [name.replace(".corr", ".keys") for name in mapping.named.get("correct", [])]
    optional = (*MAPPABLE, "grammar", *siblings)
    table = read_table(path, required, optional, may_be_torn=True, foreign=True)
    sources = mapping.sources(table.columns)
    # If the response follows from the score, the keys still tell a missed trial from an error.
    pressed = sources.get("response") or [
        name
        for name in (*siblings, "response")
        if name in table.columns and name not in sources.get("correct", [])
    ]
    _check_sources(path, table, sources, grammar)
    parsers = {**_PARSERS, "rt": _milliseconds if in_ms else parse_measure}
    rows, dropped = dict(table.rows), dict(table.skipped)
    if table.torn:
        dropped[rows.popitem()[0]] = "the file ends in mid-row"

    def value(number: int, column: str) -> Any:
        filled = [name for name in sources.get(column, []) if rows[number][name]]
        if len(filled) > 1:
            raise InputError(f"{path}, row {number}: both {' and '.join(filled)} give a {column}.")
        cell = rows[number][filled[0]] if filled else ""
        try:
            return mapping.translate(column, cell, parsers[column])
        except ValueError as expected:
            raise InputError(
                f"{path}, row {number}, column {filled[0]}: expected {expected}; got {cell!r:.60}. "
                f'To map it: --value "{column}:{cell:.60}=OURS", with OURS empty for no value.'
            ) from None

    keyboards = [_Keyboard(name, rows) for name in pressed if ".keys" in name]
    trials = {}
    for number, row in rows.items():
        unwanted = [c for c, wanted in mapping.only.items() if not _matches(row[c], wanted)]
        if unwanted:
            dropped[number] = f"--only leaves out this {unwanted[0]}"
        elif keyboards and not any(keyboard.ran(row) for keyboard in keyboards):
            dropped[number] = f"the keyboard of {' or '.join(pressed)} did not run"
        elif value(number, key := "grammatical" if "grammatical" in sources else "string") is None:
            dropped[number] = f"no value in {' or '.join(sources[key])}"
        else:
            # A `correct` that the user did not map may mean anything, unless nothing else is there.
            wanted = [c for c in sources if c != "correct" or _trusts_correct(mapping, sources)]
            trials[number] = {column: value(number, column) for column in wanted}
            if (
                "response" not in sources
                and pressed
                and all(is_missing(items(row[name])[0]) for name in pressed)
            ):
                trials[number]["correct"] = None
            trials[number]["kept"] = {name: row[name.lower()] for name in mapping.keep}
    file = ForeignFile(path, list_names(table.columns), sources, trials, dropped)
    used = [rows[number] for number in trials]
    if trials and not pressed and "rt" not in sources:
        warn(f"{path}: with neither responses nor RTs, a missed trial counts as an error.")
    _check_one_design(file, used, label)
    _identify(file, rows, value)
    _classify(file, grammar)
    _compare_with_own_scores(file, rows)
    return file


class _Keyboard:
    """Whether a Builder keyboard ran in a row, answered or not."""

    def __init__(self, keys: str, rows: dict[int, Row]) -> None:
        self.keys, prefix = keys, keys.removesuffix("keys")
        answered = [row for row in rows.values() if row[keys]]
        self.loops = {_loops(row) for row in answered}
        # On a missed trial PsychoPy writes None. Pavlovia leaves the keys empty, but fills these.
        self.witnesses = [
            name
            for name in (answered[0] if answered else ())
            if name.lower() in (prefix + "corr", prefix + "started")
        ]

    def ran(self, row: Row) -> bool:
        if row[self.keys] or self.witnesses:
            return any(row[name] for name in (self.keys, *self.witnesses))
        return _loops(row) in self.loops


def _loops(row: Row) -> tuple[str, ...]:
    return tuple(name for name, cell in row.items() if cell and name.lower().endswith(".thisn"))


def _matches(cell: str, wanted: list[str]) -> bool:
    return plain(cell) in wanted or ("*" in wanted and not is_missing(cell))


def _trusts_correct(mapping: ColumnMap, sources: dict[str, list[str]]) -> bool:
    return "correct" in mapping.named or "response" not in sources


def _check_sources(
    path: Path, table: Table, sources: dict[str, list[str]], grammar: Grammar | None
) -> None:
    alternatives = {"grammatical": "string" if grammar else "", "response": "correct"}
    for column, other in alternatives.items():
        if column not in sources and other not in sources:
            raise InputError(
                f"{path}: no column gives {column}. Name one with --column {column}=THEIRS; "
                f"found {list_names(table.columns)}."
            )


def _check_one_design(file: ForeignFile, rows: list[Row], label: str) -> None:
    names = sorted({row.get("grammar", "").lower() for row in rows} - {""})
    if len(names) > 1 and ["grammar"] not in file.sources.values():
        raise InputError(
            f"{file.path}: its column grammar has several values ({list_names(names):.200}). "
            f"Import one at a time, with --only grammar={names[0]:.40}."
        )
    if len(names) == 1 and names != [label.lower()] and ["grammar"] not in file.sources.values():
        warn(f"{file.path}: its column grammar says {names[0]:.40}, but it is imported as {label}.")
    loops = Counter(" and ".join(_loops(row)) for row in rows)
    if len(loops) > 1 and "phase" not in file.sources and len(file.sources.get("response", [])) < 2:
        counts = ", ".join(f"{name or 'no loop'} ({n})" for name, n in loops.items())
        warn(
            f"{file.path}: the trials come from several loops: {counts}. "
            'To leave out practice, add for example --only "trials.thisN=*".'
        )


def _identify(file: ForeignFile, rows: dict[int, Row], value: Callable[[int, str], Any]) -> None:
    """Give an id to each trial that lacks one, where the file leaves no doubt."""
    unnamed = [number for number, trial in file.trials.items() if not trial.get("participant")]
    if not unnamed or "participant" not in file.sources:
        return
    # jsPsych may record the id once, in a row that is no trial.
    ids = {value(number, "participant") for number in rows} - {None}
    for number in unnamed:
        if len(ids) == 1:
            file.trials[number]["participant"] = next(iter(ids))
        elif ids:
            raise InputError(
                f"{file.path}, row {number}: this trial has no id, and the file holds several "
                f'participants. Fill it in, or add --only "{file.sources["participant"][0]}=*".'
            )


def _classify(file: ForeignFile, grammar: Grammar | None) -> None:
    """Fill in class and response where they follow from other columns, and check them if not."""
    misfits = []
    for number, trial in file.trials.items():
        string = trial["string"] = trial.get("string") or ""
        if grammar and string:
            string = trial["string"] = grammar._spell(string)
            if "grammatical" not in trial and not set(string) <= set(grammar.letters):
                raise InputError(
                    f"{file.path}, row {number}: {string!r:.60} has a letter outside grammar "
                    f"{grammar.name}. Leave out rows that are not trials with --only."
                )
            if trial.setdefault("grammatical", grammar.accepts(string)) != grammar.accepts(string):
                misfits.append(number)
        correct = trial.pop("correct", None)
        implied = None if correct is None else correct == trial["grammatical"]
        if "response" not in trial:
            # Programs score a missed trial as wrong; only its RT shows that it was missed.
            trial["response"] = None if trial.get("rt", 0) is None and not correct else implied
        elif None not in (implied, trial["response"]) and implied != trial["response"]:
            raise InputError(
                f"{file.path}, row {number}: {file.sources['correct'][0]} contradicts the mapped "
                "class and response. Are the values reversed, or the keys counterbalanced?"
            )
    if grammar and misfits:
        warn(
            f"{file.path}: in {len(misfits)} of {len(file.trials)} trials, first in row "
            f"{misfits[0]}, the class is not the one that grammar {grammar.name} gives the string."
        )


def _compare_with_own_scores(file: ForeignFile, rows: dict[int, Row]) -> None:
    """Only the program's own scoring can show reversed or counterbalanced keys."""
    names = {
        "correct",
        *(keys.replace(".keys", ".corr") for keys in file.sources.get("response", [])),
    }
    names -= {name for theirs in file.sources.values() for name in theirs if name != "correct"}
    scores = {"1": True, "true": True, "0": False, "false": False}
    odd = [
        (number, name)
        for number, trial in file.trials.items()
        for name, cell in rows[number].items()
        if name.lower() in names and trial["response"] is not None
        if scores.get(plain(cell)) is (trial["response"] != trial["grammatical"])
    ]
    if odd:
        warn(
            f"{file.path}: {odd[0][1]} contradicts the mapped class and response in {len(odd)} of "
            f"{len(file.trials)} trials, first in row {odd[0][0]}. If the keys were reversed or "
            f"counterbalanced, use --column response= --column correct={odd[0][1]} instead."
        )
