"""Other programs' tables, written as session files."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from experiments.common.errors import InputError, check_range, warn
from experiments.common.files import replacing, versions, write_record
from experiments.common.ownership import (
    PATIENCE,
    refuse_others,
    sole_writer,
)
from experiments.common.progress import with_progress
from experiments.common.tables import EmptyFileError, NoHeaderError, folded, list_names
from experiments.grammars import Grammar, load_grammar
from experiments.grammars.definition import NAME, built_in_file
from experiments.sessions._writer import csv_bytes
from experiments.sessions.format import COLUMNS, FORMAT_VERSION, person, session_path, sidecar_path
from experiments.sessions.importing._doubts import check_meaning
from experiments.sessions.importing._foreign import SUFFIXES, ForeignFile, read_foreign
from experiments.sessions.importing._mapping import ColumnMap
from experiments.sessions.importing._numbering import Trials, in_order, numbered
from experiments.sessions.reader import read_sidecar
from experiments.sessions.schedule import LEARNING_PHASE

# A median RT outside these seconds is taken for a mistake in the unit.
_PLAUSIBLE_RT = (0.05, 50)


@dataclass(frozen=True, repr=False, eq=False)
class ImportSummary:
    """What `import_sessions` did. Prints as an account of every row.

    Attributes
    ----------
    sessions : DataFrame
        One row a ``participant``: ``trials``, ``answered``, ``accuracy``, the written ``file``,
        and the number of ``grammatical`` trials.
    dropped : DataFrame
        One row for each row that is no trial: its ``file``, ``row`` and ``reason``.
    """

    sessions: pd.DataFrame
    dropped: pd.DataFrame
    columns: dict[str, list[str]]

    def __repr__(self) -> str:
        sessions, lines = self.sessions, []
        for (file, reason), rows in self.dropped.groupby(["file", "reason"], sort=False)["row"]:
            noun = "row" if len(rows) == 1 else "rows"
            lines.append(f"{file}: dropped {len(rows):,} {noun}, {reason}: {_ranges(rows)}")
        n_trials, n_answered = sessions["trials"].sum(), sessions["answered"].sum()
        each = " to ".join(map(str, sessions["trials"].agg(["min", "max"]).unique()))
        accuracy = (sessions["accuracy"] * sessions["answered"]).sum() / max(n_answered, 1)
        used = (f"{ours}={' or '.join(theirs)}" for ours, theirs in self.columns.items())
        return "\n".join(
            [
                *(lines or ["No row was dropped."]),
                f"Columns: {', '.join(used)}",
                f"Participants: {len(sessions):,}. Trials: {n_trials:,} ({each} each), "
                f"{n_trials - n_answered:,} unanswered. Accuracy of the others: {accuracy:.4f}.",
                f"Grammatical trials: {sessions['grammatical'].sum():,} of {n_trials:,}.",
                f"Session files: {sessions['file'].iloc[0].parent}",
            ]
        )


def import_sessions(
    files: str | Path | Iterable[str | Path],
    grammar: str | Path | Grammar,
    out: str | Path,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    values: Mapping[str, Mapping[object, object]] | None = None,
    only: Mapping[str, str | Sequence[str]] | None = None,
    keep: Sequence[str] = (),
    rt_unit: str | None = None,
    phase: str = LEARNING_PHASE,
    block_size: int | None = None,
    id_from_name: bool = False,
    simulated: bool = False,
) -> ImportSummary:
    """Write a session file for each participant in other programs' tables.

    Parameters
    ----------
    files : CSV, .xlsx or jsPsych's JSON, or folders of them
    grammar : a built-in name, a TOML file, or just a label
    columns : their column for each of ours, such as ``{"response": "resp.keys"}``
        Of several, the one that is filled counts. An unmapped column is found by our name.
    values : our value for theirs, such as ``{"response": {"f": 1, "j": 0}}``
        In theirs, ``*`` stands for any characters.
    only : keep the rows in which each of these columns has one of its values; ``"*"`` is any
    keep : further columns to carry over as text
    rt_unit : "s" or "ms"; by default seconds, if the RTs look like seconds
    phase, block_size : for tables without such a column
    id_from_name : take the id from each file's name, up to its first underscore
    simulated : mark the sessions as simulated

    Raises
    ------
    InputError
        For a missing column, an unmapped value, a participant who is there twice, or a different
        session of the same name in `out`. Nothing is written then.
    """
    if rt_unit not in (None, "s", "ms"):
        raise InputError(f"--rt-unit must be s or ms; got {rt_unit!r}.")
    if block_size is not None:
        check_range("--block-size", block_size, 1, 100_000)
    label, rules = _label_or_grammar(grammar)
    mapping = ColumnMap(columns or {}, values or {}, only or {}, keep)
    given = map(Path, [files] if isinstance(files, str | Path) else files)
    paths = [path for each in given for path in _tables_at(each)]
    tables = _read_all(paths, mapping, label, rules, rt_unit, id_from_name)
    sessions = _by_participant(tables, phase.strip().lower() or LEARNING_PHASE, id_from_name)
    blocks = {t.get("block") or "" for _, trials in sessions.values() for t in trials}
    first_block = min((int(block) for block in blocks if block.isdecimal()), default=1)

    header, planned, summary = [*COLUMNS[:-1], *mapping.keep, COLUMNS[-1]], {}, []
    for participant, (source, trials) in with_progress(sessions.items(), "Ordering trials"):
        who = f"{source}, participant {participant}"
        trials = numbered(in_order(trials, who), who, block_size, first_block)
        marked = simulated or any(trial.get("simulated") for trial in trials)
        for trial in trials:
            correct = (
                None if trial["response"] is None else trial["response"] == trial["grammatical"]
            )
            trial.update(trial["kept"], grammar=label, correct=correct, simulated=marked)
        path = session_path(Path(out), label, _file_safe(participant))
        content = csv_bytes(header, trials, header=True)
        planned[path] = (
            content,
            {"participant": participant, "simulated": marked, "imported_from": source.name},
        )
        scores = pd.Series([trial["correct"] for trial in trials], dtype=float)
        n_legal = sum(trial["grammatical"] for trial in trials)
        summary.append((participant, len(trials), scores.count(), scores.mean(), path, n_legal))

    shared = {
        "status": "imported",
        "grammar": rules.to_dict() if rules else label,
        "versions": versions(),
        "mapping": {**vars(mapping), "rt_unit": rt_unit or "s", "block_size": block_size},
    }
    _write(Path(out), {path: (content, own | shared) for path, (content, own) in planned.items()})
    dropped = [(t.path, row, why) for t in tables for row, why in sorted(t.dropped.items())]
    return ImportSummary(
        pd.DataFrame(
            summary,
            columns=["participant", "trials", "answered", "accuracy", "file", "grammatical"],
        ),
        pd.DataFrame(dropped, columns=["file", "row", "reason"]),
        tables[0].sources,
    )


def _write(out: Path, planned: Mapping[Path, tuple[bytes, dict[str, Any]]]) -> None:
    """Each session's bytes and sidecar. The same import again changes nothing."""
    with sole_writer(out, patience=PATIENCE):
        refuse_others(
            planned, lambda path: path.read_bytes() == planned[path][0], "exists, with other data"
        )
        # A sidecar without its session would describe the wrong one, unless it is an import's.
        orphans = [sidecar_path(path) for path in planned if not path.exists()]
        refuse_others(orphans, lambda path: read_sidecar(path).get("status") == "imported")
        for path, (content, record) in with_progress(planned.items(), "Writing sessions"):
            is_new = not path.exists()
            with replacing(path) as scratch:
                scratch.write_bytes(content)
            if is_new or not sidecar_path(path).exists():
                write_record(sidecar_path(path), record, FORMAT_VERSION)


def _label_or_grammar(grammar: str | Path | Grammar) -> tuple[str, Grammar | None]:
    if isinstance(grammar, str) and NAME.fullmatch(grammar) and not built_in_file(grammar):
        return grammar, None
    if isinstance(grammar, str) and not built_in_file(grammar) and "." not in grammar:
        raise InputError(
            f"A grammar's label is up to 40 letters, digits, - and _; got {grammar!r}."
        )
    loaded = load_grammar(grammar)
    return loaded.name, loaded


def _tables_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = sorted(file for file in path.iterdir() if not file.name.startswith((".", "~$")))
    tables = [file for file in visible if file.suffix.lower() in SUFFIXES]
    if not tables:
        raise InputError(f"{path}: the folder has no file that ends in {', '.join(SUFFIXES)}.")
    # PsychoPy leaves a .log and a .psydat beside each table. One alone is a run without a table.
    stems = {file.stem for file in tables}
    if others := [file.name for file in visible if file.stem not in stems]:
        warn(f"{path}: these are no tables, and are left out: {list_names(others):.400}.")
    return tables


def _read_all(
    paths: list[Path],
    mapping: ColumnMap,
    label: str,
    grammar: Grammar | None,
    rt_unit: str | None,
    id_from_name: bool,
) -> list[ForeignFile]:
    tables, idle = [], []
    for path in with_progress(paths, "Reading tables"):
        try:
            table = read_foreign(path, mapping, grammar, rt_unit == "ms", not id_from_name)
        except NoHeaderError as error:
            if not isinstance(error, EmptyFileError) and not _never_began(path, mapping):
                raise
            idle.append(str(error))
            continue
        check_meaning(table, label)
        tables.append(table)
        if not table.trials:
            reasons = "; ".join(dict.fromkeys(table.dropped.values())) or "it has only a header"
            idle.append(f"{path}: no row is a trial ({reasons}).")
        rts = [trial["rt"] for trial in table.trials.values() if trial.get("rt")]
        if rts and rt_unit != "s" and not _PLAUSIBLE_RT[0] < median(rts) < _PLAUSIBLE_RT[1]:
            advice = (
                "Are the RTs in seconds, or do they have a thousands separator, as in 1.204?"
                if rt_unit and median(rts) < 1
                else "Say which unit the file has, with --rt-unit ms or --rt-unit s."
            )
            raise InputError(f"{path}: the median RT would be {median(rts):g} seconds. {advice}")
    if len(idle) == len(paths):
        raise InputError(idle[0] if idle else "No file was given.")
    for message in idle:
        warn(f"{message} It is skipped.")
    return tables


def _never_began(path: Path, mapping: ColumnMap) -> bool:
    """A run that stopped in the instructions has a few rows, and no column for any answer."""
    answers = [*mapping.named.get("response", []), *mapping.named.get("rt", [])]
    text = path.read_bytes().lower()
    n_rows = text.count(b'"trial_type"' if path.suffix.lower() == ".json" else b"\n")
    return n_rows <= 10 and not any(name.encode() in text for name in answers)


def _by_participant(
    tables: list[ForeignFile], phase: str, id_from_name: bool
) -> dict[str, tuple[Path, Trials]]:
    sessions: dict[str, tuple[Path, Trials]] = {}
    seen: dict[str, str] = {}
    for table in tables:
        found = defaultdict(list)
        if id_from_name and len({t.get("participant") for t in table.trials.values()} - {None}) > 1:
            raise InputError(f"{table.path} holds several participants, so its name is no id.")
        for row, trial in table.trials.items():
            name = table.path.stem.split("_")[0] if id_from_name else trial.get("participant")
            if not name:
                raise InputError(
                    f"{table.path}: it gives no participant id, or only NA or the like. Name the "
                    "column with --column participant=THEIRS, or add --id-from-name; "
                    f"found {list_names(table.columns)}."
                )
            found[name].append({"phase": phase, **trial, "participant": name, "row": row})
        for name, trials in found.items():
            if (earlier := seen.get(key := person(folded(name)))) is not None:
                raise InputError(
                    f"Participant {earlier} in {sessions[earlier][0]} is there again, as {name} "
                    f"in {table.path}. Leave out one of them, or correct the id."
                )
            seen[key], sessions[name] = name, (table.path, trials)
    usual = median(len(trials) for _, trials in sessions.values())
    for name, (path, trials) in sessions.items():
        if len(trials) >= 2 * usual:
            warn(f"{path}: is {name} there twice? They have {len(trials)} trials; most, {usual:g}.")
    return sessions


def _file_safe(participant: str) -> str:
    """The id itself goes in the file; in its name only letters and digits may stand."""
    plain = re.sub(r"[^A-Za-z0-9]", "", participant)[:40]
    if plain == participant:
        return plain
    return f"{plain[:30]}x{hashlib.sha256(participant.encode()).hexdigest()[:8]}"


def _ranges(rows: Iterable[int]) -> str:
    runs = ([row for _, row in run] for _, run in groupby(enumerate(rows), lambda p: p[1] - p[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
