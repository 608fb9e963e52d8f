"""A page as HTML."""

import base64
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from analysis.bayes.wording import format_bf, signed
from analysis.report._page import Page

MAX_ROWS = 250


def render(page: Page, images: Mapping[str, bytes]) -> str:
    environment = Environment(
        loader=PackageLoader("analysis.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        page=page,
        images={name: base64.b64encode(png).decode() for name, png in images.items()},
        kind=lambda item: type(item).__name__,
        columns=_columns,
        max_rows=MAX_ROWS,
    )


def _columns(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Numbers stay numbers in the CSV files, and are rounded here alone."""
    columns = []
    for name, values in table.head(MAX_ROWS).drop(columns="simulated", errors="ignore").items():
        text = _formatter(str(name), values)
        cells = ["" if pd.isna(value) else text(value) for value in values]
        if any(cells):
            title = re.sub(r"(^|_)log_", r"\1", str(name)).replace("_", " ")
            columns.append(
                {
                    "title": re.sub(r"\b(bf|rt)\b", lambda word: word[0].upper(), title),
                    "numeric": pd.api.types.is_numeric_dtype(values),
                    "cells": cells,
                }
            )
    return columns


def _formatter(name: str, values: "pd.Series[Any]") -> Callable[[Any], str]:
    if "log_" in name:
        return format_bf
    if pd.api.types.is_bool_dtype(values):
        return lambda value: "yes" if value else "no"
    if not pd.api.types.is_float_dtype(values):
        return str
    if name in ("p", "p_greenhouse_geisser"):
        return lambda p: f"{p:.3f}" if p >= 0.001 else "< 0.001"
    if name in ("learning_rate", "r_fixed") or name.startswith("dof"):
        return "{:g}".format
    return "{:.1%}".format if name == "error" else lambda value: signed(value, 3)
