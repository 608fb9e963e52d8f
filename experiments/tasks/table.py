"""The tasks as one table of factors, tasks.csv. Everything else about them follows from it."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from types import MappingProxyType

from experiments.common.errors import InputError

_FACTORS = {
    "go": ("anti", "rt"),
    "decision": ("anti", "confidence"),
    "comparison": ("anti", "second"),
    "duration": ("anti", "second"),
    "matching": ("anti", "category"),
}
MODALITIES = ("plain", "multi", "mod1", "mod2")
FLAGS = ("anti", "rt", "confidence", "second", "category")
TRAITS = (*_FACTORS, *MODALITIES, *FLAGS)


@dataclass(frozen=True)
class Task:
    """Two tasks are equal if their factors are.

    Attributes
    ----------
    modality : one at random ("plain"), both summed ("multi"), or one attended ("mod1", "mod2")
    anti : the opposite direction, the weaker or shorter stimulus, or a mismatch
    rt : respond as soon as the stimulus appears
    confidence : respond only if the choice is clear
    second : the second stimulus is the one in question, not the first
    category : match by half of the circle, not by direction
    group, place : its hold-out group, if it has one, and its place in that
    """

    name: str = field(compare=False)
    family: str
    modality: str
    anti: bool
    rt: bool
    confidence: bool
    second: bool
    category: bool
    group: str = field(compare=False)
    place: int = field(compare=False)

    @property
    def conditional(self) -> bool:
        """Its instructions have a condition, and half of its trials call for no response."""
        return self.confidence or self.family not in ("go", "decision")

    @property
    def traits(self) -> tuple[str, ...]:
        """Its family, its modality, and the factors that it has."""
        return self.family, self.modality, *(flag for flag in FLAGS if getattr(self, flag))

    @property
    def attends(self) -> bool:
        return self.modality in ("mod1", "mod2")


def read_tasks(path: Path) -> dict[str, Task]:
    with path.open(encoding="utf-8", newline="") as file:
        tasks = [
            Task(
                name=row["task"],
                family=row["family"],
                modality=row["modality"],
                group=row["group"],
                place=int(row["place"] or 0),
                **{flag: row[flag] == "1" for flag in FLAGS},
            )
            for row in csv.DictReader(file)
        ]
    for index, task in enumerate(tasks):
        # Matching and confidence trials have no rule for what a second modality would show.
        modalities = MODALITIES[: 1 if task.family == "matching" or task.confidence else None]
        factors = _FACTORS.get(task.family, ())
        if not factors or task.modality not in modalities or not {*task.traits[2:]} <= {*factors}:
            raise InputError(
                f"{path}: no trials can be made for {task.name}'s {', '.join(task.traits)}."
            )
        if any(task == other or task.name == other.name for other in tasks[:index]):
            raise InputError(f"{path}: {task.name} has the name or the factors of an earlier task.")
    return {task.name: task for task in tasks}


TASKS: Mapping[str, Task] = MappingProxyType(read_tasks(Path(__file__).with_name("tasks.csv")))


def find_task(name: str) -> Task:
    """By its name in any letter case."""
    tasks = {known.lower(): task for known, task in TASKS.items()}
    if (key := name.strip().lower()) not in tasks:
        near = [tasks[match].name for match in get_close_matches(key, tasks)]
        hint = f"Did you mean {' or '.join(near)}?" if near else f"They are {', '.join(TASKS)}."
        raise InputError(f"There is no task {name!r:.60}. {hint}")
    return tasks[key]
