"""A lab session from its options to its files. The display is handed in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from experiments.common.errors import InputError
from experiments.grammars import Grammar, load_grammar
from experiments.grammars.definition import build_grammar
from experiments.sessions.format import FILE_STEM, session_path, sidecar_path
from experiments.sessions.lab._files import LabFiles, keep_schedule, read_earlier
from experiments.sessions.lab._folder import check_depth, claim
from experiments.sessions.lab._procedure import check_screens, run_procedure
from experiments.sessions.lab.plan import Design, Plan, make_plan, read_lists
from experiments.sessions.lab.protocol import Protocol, build_protocol, load_protocol
from experiments.sessions.lab.screens import Display
from experiments.sessions.reader import read_sidecar

# Gives a display, and what the sidecar should say of the equipment.
OpenDisplay = Callable[[Plan], AbstractContextManager[tuple[Display, dict[str, Any]]]]


def conduct(
    participant: str,
    folder: Path,
    open_display: OpenDisplay,
    *,
    grammar: str | Path | Grammar | None,
    protocol: str | Path | None = None,
    seed: int | None = None,
    resume: bool = False,
) -> bool:
    """Run or resume a session. Return whether it is complete.

    No data file is made or changed until every check has passed.
    """
    with claim(folder, participant) as path:
        if path and not resume:
            raise InputError(
                f"Participant {participant} already has data: {path}. Resume that session if it "
                "was interrupted; otherwise use another id."
            )
        if resume and not path:
            raise InputError(f"{folder} has no session of participant {participant} to resume.")
        record = read_sidecar(path) if path else {}
        design = _design(grammar, protocol, seed, record, path)
        if path and (named := FILE_STEM.fullmatch(path.stem)):
            participant = named["participant"]  # As it was first typed: 007, not 7.
            if path.name != session_path(folder, design.grammar.name, participant).name:
                raise InputError(f"{path} is not a session of grammar {design.grammar.name}.")
        plan = make_plan(participant, design)
        earlier = read_earlier(path, record) if path else None
        if earlier:
            plan = keep_schedule(plan, earlier)
        else:
            check_depth(folder, design.grammar.name, participant)
        with open_display(plan) as (display, equipment):
            check_screens(plan, display)
            files = LabFiles(folder, plan, earlier, equipment)
            try:
                return run_procedure(plan, display, files)
            except InputError as error:
                raise InputError(
                    f"{error} The answers before this one are saved. Remove the cause, such as "
                    "a full disk or a spreadsheet that has the file open; then resume the session."
                ) from None


def new_design(grammar: str | Path | Grammar, protocol: str | Path, seed: int) -> Design:
    rules, (steps, folder) = load_grammar(grammar), load_protocol(protocol)
    rules = _narrow(rules, steps)
    return Design(rules, steps, read_lists(rules, steps, folder), folder, seed)


def _design(
    grammar: str | Path | Grammar | None,
    protocol: str | Path | None,
    seed: int | None,
    record: dict[str, Any],
    path: Path | None,
) -> Design:
    """The options, with those left out taken from an earlier sitting and the rest held to it."""
    if not (record and path):
        if not grammar:
            raise InputError(
                f"{path} has no sidecar, so choose its grammar." if path else "Choose a grammar."
            )
        return new_design(grammar, protocol or "paper", seed or 0)
    if record.get("status") == "complete":
        raise InputError(f"{path} is complete, so there is nothing to resume.")
    if record.get("simulated") or {"grammar", "protocol", "lists", "seed"} - set(record):
        raise InputError(
            f"{sidecar_path(path)} is not from a lab session, so it cannot be resumed."
        )
    rules = build_grammar(record["grammar"], sidecar_path(path))
    stored = build_protocol(record["protocol"], sidecar_path(path))
    steps, folder = (
        load_protocol(protocol) if protocol else (stored, Path(record.get("font_folder", "")))
    )
    changes = {
        "protocol": steps != stored,
        "grammar": grammar
        and replace(_narrow(load_grammar(grammar), stored), source=rules.source) != rules,
        "stimulus list": protocol
        and steps == stored
        and read_lists(rules, steps, folder) != record["lists"],
        "seed": seed not in (None, record["seed"]),
    }
    if changed := [name for name, differs in changes.items() if differs]:
        raise InputError(
            f"The {changed[0]} is not the one that {path} began with. "
            "Leave out the grammar, protocol and seed to resume with the stored ones."
        )
    by_position = bool(record.get("keys_by_position"))
    return Design(rules, stored, record["lists"], folder, record["seed"], by_position)


def _narrow(grammar: Grammar, protocol: Protocol) -> Grammar:
    low, high = protocol.strings.min_length, protocol.strings.max_length
    try:
        return grammar._within(low, high)
    except InputError as error:
        raise InputError(
            f"Grammar {grammar.name} with the protocol's lengths, {low} to {high}: {error}."
        ) from None
