"""Ordering an imported session, and counting its trials and blocks from 1."""

import re
from collections import Counter
from itertools import count, groupby, pairwise
from typing import Any

from experiments.common.errors import InputError, warn

Trials = list[dict[str, Any]]


def in_order(trials: Trials, who: str) -> Trials:
    """By the trial numbers if there are any, which may start again in each block or phase."""
    for column in ("trial", "block", "phase"):
        if lacking := [t["row"] for t in trials if t.get(column, "") is None]:
            raise InputError(
                f"{who}: row {lacking[0]} has no {column}. "
                f"Fill it in, or ignore that column with --column {column}=."
            )
    if "trial" not in trials[0]:
        return trials
    phases = list(dict.fromkeys(trial["phase"] for trial in trials))
    blocks = list(dict.fromkeys(trial.get("block", "") for trial in trials))
    parts = {block: re.fullmatch(r"(\D*)(\d+)", block) for block in blocks}
    if all(parts.values()) and len({match[1] for match in parts.values() if match}) == 1:
        blocks.sort(key=lambda block: int(re.sub(r"\D", "", block)))  # B2 before B10.

    phase_ranks, block_ranks = (dict(zip(names, count())) for names in (phases, blocks))

    def place(trial: dict[str, Any]) -> tuple[int, int, int]:
        return phase_ranks[trial["phase"]], block_ranks[trial.get("block", "")], trial["trial"]

    if len({trial["trial"] for trial in trials}) == len(trials):
        trials = sorted(trials, key=lambda trial: trial["trial"])
    else:
        trials = sorted(trials, key=place)
    steps = Counter(after["trial"] - before["trial"] for before, after in pairwise(trials))
    for before, after in pairwise(trials):
        if place(before) == place(after):
            raise InputError(
                f"{who}: rows {before['row']} and {after['row']} are both trial {after['trial']}. "
                "Is the participant there twice, or does the count restart in an unmapped block?"
            )
    for before, after in pairwise(trials):
        if (
            steps[1] > len(trials) / 2
            and place(before)[:2] == place(after)[:2]
            and after["trial"] > before["trial"] + 1
        ):
            warn(f"{who}: trial {before['trial'] + 1} is missing, so later trials move up.")
            break
    return trials


def numbered(trials: Trials, who: str, block_size: int | None, first_block: int) -> Trials:
    """`first_block` is the lowest block number of any participant, 0 in many programs."""
    runs = [list(run) for _, run in groupby(trials, lambda t: (t["phase"], t.get("block")))]
    labels = [(run[0]["phase"], run[0].get("block")) for run in runs]
    if again := [label for label, n in Counter(labels).items() if n > 1]:
        phase, block = again[0]
        if len(runs) > len(trials) / 4:
            raise InputError(
                f"{who}: the rows of {f'block {block}' if block else f'phase {phase}'} lie "
                "scattered, as in a sorted table. Give the order with --column trial=THEIRS."
            )
        if block and "trial" in trials[0]:  # Without trial numbers, the rows' order has shown it.
            warn(f"{who}: the blocks start again, at block {block}. Do two people share this id?")
    if block_size:
        runs = [run[i : i + block_size] for run in runs for i in range(0, len(run), block_size)]
    theirs = [run[0].get("block", "") for run in runs]
    numbers = list(range(1, len(runs) + 1))
    # Their own numbers are kept where they rise, so that a lost block shifts no later one.
    if all(map(str.isdecimal, theirs)) and all(int(a) < int(b) for a, b in pairwise(theirs)):
        numbers = [int(block) + (first_block == 0) for block in theirs]
    blocks = [number for number, run in zip(numbers, runs, strict=True) for _ in run]
    return [
        {**trial, "trial": index + 1, "block": blocks[index]} for index, trial in enumerate(trials)
    ]
