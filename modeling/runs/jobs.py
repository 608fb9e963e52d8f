"""Units of work, and the jobs that compute and store them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.tables import write_table
from modeling.runs.devices import is_out_of_memory, one_fast_thread

Together = Callable[[Sequence[str]], None] | None
# A unit that is cut short has this and the step after its name, and the whole unit's checkpoint.
STOPPED = "_stopped-"


class Unit(NamedTuple):
    """The most work that a kill can lose. `compute` is picklable and returns tables by name.

    An error begins with `about`, or else with the name.
    """

    name: str
    compute: Callable[[], Mapping[str, pd.DataFrame]]
    about: str = ""


@dataclass(frozen=True)
class Job:
    """What one process does at a time. `together` first does the work that its units share.

    Before either, `check` may refuse the device.
    """

    run: Path
    tables: Sequence[str]
    units: Sequence[Unit]
    together: Together = None
    check: Callable[[], None] | None = None

    def __call__(self) -> None:
        units = [unit for unit in self.units if not is_stored(self.run, unit.name, self.tables)]
        faults = []
        try:
            with one_fast_thread():
                if self.check and units:
                    self.check()
                if self.together and units:
                    self.together([unit.name for unit in units])
                for unit in units:
                    try:
                        for name, table in unit.compute().items():
                            write_table(table, part_path(self.run, unit.name, name))
                    except InputError as error:  # It must not hold up the rest of a stack.
                        faults.append(InputError(f"{unit.about or unit.name}: {error}"))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                "The GPU ran out of memory. Finished work is kept, so run the same command again, "
                "with fewer --workers or on another --device."
            ) from None
        if faults:
            raise faults[0]

    def traces(self) -> set[tuple[Path, int]]:
        """Its units' checkpoints and tables, and when each was written."""
        names = [unit.name.partition(STOPPED)[0] for unit in self.units]
        paths = [part_path(self.run, unit.name, t) for unit in self.units for t in self.tables]
        for name in names:
            paths += [
                *(self.run / "checkpoints" / name).glob("*.safetensors"),
                self.run / "checkpoints" / f"{name}.safetensors",
            ]
        return {(path, path.stat().st_mtime_ns) for path in paths if path.exists()}


def part_path(run: Path, unit: str, table: str) -> Path:
    return run / "units" / table / f"{unit}.csv"


def is_stored(run: Path, unit: str, tables: Sequence[str]) -> bool:
    return all(part_path(run, unit, table).exists() for table in tables)
