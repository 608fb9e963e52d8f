"""Lone tables, which a command writes wherever its --out points."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from experiments.common.errors import InputError
from experiments.common.ownership import PATIENCE, refuse_others, sole_writer
from experiments.common.tables import read_table, write_table

_OTHER_FORMATS = (".xls", ".ods", ".numbers", ".sav", ".jasp", ".omv")


def check_table_path(path: Path, inputs: Collection[Path] = ()) -> None:
    """What can be told before the table is made."""
    if path.is_dir():
        raise InputError(
            f"--out must name a file, such as {path / 'table.csv'}; {path} is a folder."
        )
    if path.suffix.lower().startswith(_OTHER_FORMATS):
        raise InputError(f"{path}: tables are written as CSV, so name the file .csv.")
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"--out would overwrite the input {path}. Choose another name.")


def write_tables(
    tables: Mapping[Path, pd.DataFrame],
    kind: str,
    telltale: Collection[str] = (),
    optional: Collection[str] = (),
    digits: int = 6,
) -> None:
    """Each may replace only an earlier table of its `kind`; otherwise none is written.

    That has the `telltale` columns, by default the new table's first two. It has no column that
    the new table lacks, unless it is `optional`: any other is a user's addition.
    """

    def is_earlier(path: Path) -> bool:
        columns = [*map(str, tables[path].columns)]
        try:
            found = read_table(path, [name.lower() for name in telltale or columns[:2]]).columns
        except InputError:
            return False
        return {*map(str.lower, found)} <= {*map(str.lower, columns), *optional}

    first = next(iter(tables))
    with sole_writer(first.parent, first.name, PATIENCE):
        refuse_others(tables, is_earlier, f"exists and is not {kind} as Rulecraft wrote it")
        for path, table in tables.items():
            write_table(table, path, digits)
