"""What run.json says of a grammar run, and which parts a later command may change."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.seeding import digest
from experiments.sessions.format import person
from modeling.grammar._learner import Learner, label_of

Record = Mapping[str, Any]
_TRIAL = ["participant", "phase", "block", "trial", "string", "grammatical", "response"]


def describe_learner(learner: Learner) -> dict[str, Any]:
    """All that a report knows of it."""
    return {
        "methods": str(learner.methods),
        "grid": {str(key): [*map(label_of, values)] for key, values in learner.grid.items()},
        "n_seeds": 0 if learner.deterministic else learner.n_seeds,
        "baseline": learner._baseline,
        "knows_classes": learner._knows_classes,
    }


def describe_sessions(sessions: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """By grammar. A participant is known by id and first string, which a growing session keeps."""
    return {
        grammar: {
            "n_participants": rows["participant"].nunique(),
            "simulated": bool(rows["simulated"].any()),
            "people": [
                digest(person(str(participant)), string)
                for participant, string in rows.groupby("participant")["string"].first().items()
            ],
            # Of the trials, not the files: moving those or saving them again is no change.
            "trials_digest": digest(rows[_TRIAL].to_csv(index=False, lineterminator="\n")),
        }
        for grammar, rows in sessions.items()
    }


def course_digests(record: Record) -> dict[str, str]:
    return {
        name: digest(json.dumps([rules, record["checkpoints"][name]], sort_keys=True))
        for name, rules in record["grammars"].items()
    }


def revise(out: Path, current: Record, earlier: Record | None) -> dict[str, Any]:
    """`current`, if it brings the earlier run up to date rather than replaces it.

    ``began_with`` keeps each grammar's first course. Units of any later one have its digest in
    their names, so that networks of different trial counts are never taken for each other.
    """
    current = json.loads(json.dumps(current))
    began_with = course_digests(current)
    if earlier:
        if reason := _another_study(current, earlier):
            raise InputError(
                f"{out} holds a run with other settings ({reason}). Use another --out."
            )
        began_with |= earlier.get("began_with") or course_digests(earlier)
    return {**current, "began_with": began_with}


def _another_study(current: Record, earlier: Record) -> str:
    for name, rules in current["grammars"].items():
        if earlier["grammars"].get(name, rules) != rules:
            return f"grammar {name} is defined differently"
    if earlier.get("n_trials", current["n_trials"]) != current["n_trials"]:
        return f"--trials: {earlier['n_trials'] or 'not given'} there"
    old, new = earlier["sessions"], current["sessions"]
    if bool(old) != bool(new):
        return "it was made with sessions" if old else "it was made without sessions"
    was, is_now = (any(entry["simulated"] for entry in side.values()) for side in (old, new))
    if was != is_now:
        return f"its participants are {'simulated' if was else 'real'}"
    # The first release did not list the participants.
    stayed = (
        "people" not in old[name] or {*old[name]["people"]} & {*new[name]["people"]}
        for name in {*old} & {*new}
    )
    return "none of its participants is in these sessions" if old and not any(stayed) else ""
