"""How the tasks relate: rule vectors, dichotomies, compositional triples and hold-out sets."""

from dataclasses import replace
from typing import Any

from experiments.tasks.table import TASKS, Task

NO_HOLDOUT = "none"
# The families in which a factor has one meaning, by the name of that contrast.
_CONTRASTS = {
    "go, anti": ("anti", ["go"]),
    "standard, RT": ("rt", ["go"]),
    "strongest, weakest": ("anti", ["decision", "comparison"]),
    "longest, shortest": ("anti", ["duration"]),
    "first, second": ("second", ["comparison", "duration"]),
    "match, non-match": ("anti", ["matching"]),
    "stimulus, category": ("category", ["matching"]),
}
_PARTNER = {"plain": "multi", "multi": "plain", "mod1": "mod2", "mod2": "mod1"}
_NAMES = {task: name for name, task in TASKS.items()}


def rule_weights(task: Task) -> list[int]:
    """STRUCTURENET's weight on each of its ten basis vectors."""
    signs = [
        (-1 if getattr(task, factor) else 1) * (task.family in families)
        for factor, families in _CONTRASTS.values()
    ]
    attended = {"mod1": 1, "mod2": -1}.get(task.modality, 0)
    return [*signs, attended, int(task.modality == "multi"), int(task.confidence)]


def dichotomies() -> dict[str, list[tuple[str, str]]]:
    """Pairs of tasks that differ in one factor alone. The order within a pair is its label."""
    firsts = {
        name: (
            factor,
            [t for t in TASKS.values() if t.family in families and not getattr(t, factor)],
        )
        for name, (factor, families) in _CONTRASTS.items()
    }
    firsts["Mod1, Mod2"] = ("modality", [t for t in TASKS.values() if t.modality == "mod1"])
    return {
        name: [(t.name, _NAMES[_flip(t, factor)]) for t in tasks if _flip(t, factor) in _NAMES]
        for name, (factor, tasks) in firsts.items()
    }


def triple(task: Task) -> tuple[str, ...]:
    """Tasks A, B and C such that this one is A − B + C; nothing if the table lacks one."""
    first = "second" if task.family in ("comparison", "duration") else "anti"
    other = "confidence" if task.confidence else "modality"
    second = {"go": "rt", "matching": "category"}.get(task.family, other)
    members = _flip(task, second), _flip(_flip(task, second), first), _flip(task, first)
    return tuple(_NAMES[t] for t in members) if all(t in _NAMES for t in members) else ()


def holdouts() -> dict[str, tuple[str, ...]]:
    """The tasks of the groups "0" to "9", of the twelve family sets, and of "none"."""
    sets: dict[str, list[str]] = {}
    for task in sorted(TASKS.values(), key=lambda task: (task.group, task.place)):
        if task.group:
            sets.setdefault(task.group, []).append(task.name)
    for task in TASKS.values():
        sets.setdefault(_family_set(task), []).append(task.name)
    return {name: tuple(tasks) for name, tasks in sets.items()} | {NO_HOLDOUT: ()}


def _family_set(task: Task) -> str:
    if task.attends:
        return f"{task.family}{'-rt' * task.rt}-mod"
    return task.family + "-anti" * (task.anti and task.family in ("comparison", "duration"))


def _flip(task: Task, factor: str) -> Task:
    value = _PARTNER[task.modality] if factor == "modality" else not getattr(task, factor)
    change: dict[str, Any] = {factor: value}
    return replace(task, **change)
