"""How another program's columns and values become ours."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from experiments.common.errors import InputError
from experiments.common.tables import is_missing
from experiments.sessions.format import COLUMNS

_T = TypeVar("_T")
MAPPABLE = tuple(column for column in COLUMNS if column != "grammar")


def plain(cell: str) -> str:
    """One spelling for F and f, and for 1, 1.0 and 1,00."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell.strip().lower())


def items(cell: str) -> list[str]:
    """PsychoPy and jsPsych may write a cell as a list: ['f'], ["f", "j"], [0.53] or []."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return [cell]
    found = re.findall(r"'([^']*)'|\"([^\"]*)\"|([^,\s]+)", cell[1:-1])
    return ["".join(groups) for groups in found] or [""]


class ColumnMap:
    """The user's mappings, checked. Names of their columns are kept in lower case.

    Attributes
    ----------
    named : their columns for each of ours that was mapped; none, if it was switched off
    """

    def __init__(
        self,
        columns: Mapping[str, str | Sequence[str]],
        values: Mapping[str, Mapping[object, object]],
        only: Mapping[str, str | Sequence[str]],
        keep: Sequence[str],
    ) -> None:
        self.named = {
            _ours("--column", name): [c.strip().lower() for c in _listed(theirs) if c.strip()]
            for name, theirs in columns.items()
        }
        owners = {theirs: ours for ours, names in self.named.items() for theirs in names}
        self.values: dict[str, dict[str, str]] = {}
        for name, pairs in values.items():
            column = name if name.lower() in MAPPABLE else owners.get(name.lower(), name)
            self.values.setdefault(_ours("--value", column), {}).update(
                (plain(str(old)), "" if new is None else str(new)) for old, new in pairs.items()
            )
        self.only = {c.strip().lower(): [*map(plain, _listed(v))] for c, v in only.items()}
        self.keep = list(dict.fromkeys(_listed(keep)))
        if clashes := [name for name in self.keep if name.lower() in (*COLUMNS, "file", "row")]:
            raise InputError(f"--keep {clashes[0]}: Rulecraft has a column of that name.")

    @property
    def required(self) -> list[str]:
        # A table's last required column tells a torn row, and a trial never lacks these two.
        order = sorted(self.named, key=lambda ours: ours in ("string", "grammatical"))
        return [*self.only, *map(str.lower, self.keep), *(n for o in order for n in self.named[o])]

    def sources(self, found: Sequence[str]) -> dict[str, list[str]]:
        """Their columns for each of ours: those mapped, else an unused one of the same name."""
        taken = {name for names in self.named.values() for name in names}
        alike = {name: [name] for name in MAPPABLE if name in found and name not in taken}
        return {ours: theirs for ours, theirs in (alike | self.named).items() if theirs}

    def translate(self, column: str, cell: str, parse: Callable[[str], _T]) -> _T | None:
        """Our value for their cell, or None. Raises ValueError with what was expected."""
        values = self.values.get(column, {})
        is_text = column in ("participant", "string", "phase", "block")
        if plain(cell) in values:
            return parse(values[plain(cell)]) if values[plain(cell)] else None
        # NA may be a string, or someone's initials; no id is what a program writes for nothing.
        is_void = column == "participant" and cell in ("null", "undefined", "None", "NaN")
        if not cell or is_void or (is_missing(cell) and not is_text):
            return None
        if not is_text and (listed := items(cell)) != [cell]:
            found = [self.translate(column, item, parse) for item in listed]
            if column != "rt" and len(set(found)) > 1:
                raise ValueError("one key, or keys that mean the same")
            return found[0]
        value = parse(cell)
        # With 1=0 alone, their zeros and their ones would silently become one class.
        if isinstance(value, bool) and value in (parse(new) for new in values.values() if new):
            raise ValueError(f"one of the mapped values ({', '.join(values)})")
        return value


def _ours(option: str, name: str) -> str:
    if name.strip().lower() not in MAPPABLE:
        raise InputError(f"{option}: {name!r} is not one of our columns: {', '.join(MAPPABLE)}.")
    return name.strip().lower()


def _listed(names: str | Sequence[str]) -> list[str]:
    return [*map(str, names)] if isinstance(names, list | tuple) else [str(names)]
