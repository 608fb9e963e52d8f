"""A page as HTML."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from analysis._headings import called, heading, spelt_out
from analysis.bayes.wording import bayes_factor, interval, p_value, signed
from analysis.report._page import Caution, Page, Table

MAX_ROWS = 250
# Characters that fit on two screens with the main figure. Whatever is left opens on demand.
_WARNINGS, _FINDINGS = 1400, 2400
_COMMAND = re.compile(r" --[a-z]|\w\.py\b")
_NAMES = re.compile("agent|architecture|closer|condition|first|second|measure|networks|score")


def render(page: Page, plots: Mapping[str, bytes]) -> str:
    environment = Environment(
        loader=PackageLoader("analysis.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    cautions = [line for line in page.findings if isinstance(line, Caution)]
    warnings = _cut([*cautions, *page.notes], _WARNINGS)
    findings = [line for line in page.findings if line not in cautions]
    return environment.get_template("page.html").render(
        page=page,
        warnings=warnings,
        findings=_cut(findings, _FINDINGS - sum(map(len, warnings[0])) // 2),
        images={name: base64.b64encode(png).decode() for name, png in plots.items()},
        kind=lambda item: type(item).__name__,
        parts=_prose_and_hint,
        columns=lambda table: [*_columns(table)],
        max_rows=MAX_ROWS,
    )


def _cut(lines: list[str], room: int) -> tuple[list[str], list[str]]:
    n = max(1, sum(length <= room for length in accumulate(map(len, lines))))
    return lines[:n], lines[n:]


def _prose_and_hint(text: str) -> tuple[str, str]:
    """A sentence that names a command is advice to the reader, and no part of the results."""
    sentences = re.split(r"(?<=\.) ", text)
    prose, hint = ([s for s in sentences if bool(_COMMAND.search(s)) == side] for side in (0, 1))
    return " ".join(prose), " ".join(hint)


def _columns(table: Table) -> Iterator[dict[str, Any]]:
    """Numbers stay numbers in the CSV files, and are rounded here alone."""
    rows = table.rows.head(MAX_ROWS).drop(columns="simulated", errors="ignore")
    for name in rows:
        values, text = rows[name], _formatter(str(name), rows[name])
        if name in ("low", "within_low"):
            ends = zip(values, rows[str(name).replace("low", "high")], strict=True)
            cells = ["" if pd.isna(low) else interval(low, high, text) for low, high in ends]
        else:
            cells = ["" if pd.isna(value) else text(value) for value in values]
        if any(cells) and name not in ("high", "within_high"):
            numeric = pd.api.types.is_numeric_dtype(values)
            yield {"title": heading(str(name), table.name), "numeric": numeric, "cells": cells}


def _formatter(name: str, values: "pd.Series[Any]") -> Callable[[Any], str]:
    if re.search("log_(bf|posterior)", name):
        return bayes_factor
    if pd.api.types.is_bool_dtype(values):
        return lambda value: "yes" if value else "no"
    if name in ("term", "terms", "best_model", "metric"):
        return lambda term: spelt_out(str(term)).replace(":", " × ")
    if not pd.api.types.is_float_dtype(values):
        return called if _NAMES.fullmatch(name) else str
    if name in ("p", "p_greenhouse_geisser"):
        return p_value
    if name[:3] == "dof":
        return lambda value: f"{round(value, 2):g}"
    if name in ("learning_rate", "r_fixed", "parameters", "layers", "width"):
        return "{:g}".format
    return "{:.1%}".format if name == "error" else partial(signed, digits=3 - (len(name) == 1))
