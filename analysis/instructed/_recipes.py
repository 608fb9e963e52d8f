"""Names for recipes that tell apart all networks which must not be averaged or compared."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.instructed.files import WHO, run_name
from experiments.common.tables import list_names
from experiments.tasks import read_instructions
from experiments.tasks.instructions import FRAMED, OURS, digest_of

_NETWORK = [*WHO, "complete"]


def name_recipes(
    runs: Mapping[Path, dict[str, pd.DataFrame]],
    settings: Mapping[Path, Mapping[str, Any]],
    folder: Path,
) -> list[str]:
    """Add to each table's `recipe` whatever else sets its networks apart. Return notes."""
    notes = []
    networks = pd.DataFrame(
        {"run": run, **row} for run in runs for row in _describe(runs[run], settings[run])
    )
    # A recipe file may train some models otherwise, so that alone makes no other recipe.
    changed = _varies(networks, ["name"], "shared")
    changed |= (
        _varies(networks, ["name", "model"], "training").groupby(networks["name"]).transform("any")
    )
    networks["name"] += (", version " + networks["training"].fillna("unknown")).where(changed, "")
    for name in networks["name"][_varies(networks, ["name"], "training")].unique():
        notes.append(f"Under the recipe {name}, models differ in their [training] settings.")
    revised = _varies(networks, ["name", "model"], "rest")
    networks["name"] += (", variant " + networks["rest"].fillna("unknown")).where(revised, "")

    if bare := [run_name(run, folder) for run in runs if not settings[run]]:
        notes.append(
            f"Without a run.json, a recipe is known by its name alone: {list_names(bare)}."
        )
    for run, tables in runs.items():
        names = networks[networks["run"] == run].set_index(_NETWORK)["name"].to_dict()
        for table, rows in tables.items():
            keys = rows[_NETWORK].itertuples(index=False, name=None)
            rows = rows.assign(recipe=[names.get(key, "") for key in keys])
            tables[table] = rows[rows["recipe"] != ""]
            if n := ((rows["recipe"] == "") & rows["complete"]).sum():
                notes.append(
                    f"Left out of {table}.csv in {run_name(run, folder)}: {n:,} rows of networks "
                    "that its performance.csv lacks."
                )
    return notes


def _varies(networks: pd.DataFrame, within: list[str], column: str) -> "pd.Series[bool]":
    return networks.groupby(within)[column].transform("nunique") > 1


@cache
def _digest_of_ours(name: str) -> str:
    return digest_of(read_instructions(OURS[name])) if name in OURS else ""


def _describe(
    tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Any]
) -> Iterator[dict[Any, Any]]:
    # A recipe's own sentences need no mark. All its models share them.
    recipe: Mapping[str, Any] = next(iter(settings.get("recipes", {}).values()), {})
    ours = _digest_of_ours(recipe.get("sentences", FRAMED))
    sentences = str(settings.get("instructions_sha256", ours))
    marks = ", calibrated" * bool(settings.get("calibrate"))
    marks += f", instructions {sentences[:6]}" * (sentences != ours)
    steps = tables["networks"].groupby(WHO)["steps"].max().to_dict() if "networks" in tables else {}
    for network in tables["performance"][_NETWORK].drop_duplicates().to_dict("records"):
        name = network["recipe"] + marks
        if not network["complete"]:
            step = steps.get(tuple(network[column] for column in WHO))
            name += ", stopped early" if step is None else f", stopped at step {step:,.0f}"
        yield network | {"name": name} | _digests(settings, network["model"])


def _digests(settings: Mapping[str, Any], model: str) -> dict[str, str | None]:
    """Of what all models of a recipe file share; of that and the training; and of everything."""
    recipe = settings.get("recipes", {}).get(model, {})
    shared = recipe | dict.fromkeys(["training", "tuning", "full_curves"])
    parts = {
        "shared": shared,
        "training": [shared, recipe.get("training", {}) | {"criterion": None}],
        "rest": [
            recipe | {"full_curves": None},
            settings.get("models", {}).get(model, {}).get("revision"),
        ],
    }
    texts = {name: json.dumps(part, sort_keys=True).encode() for name, part in parts.items()}
    return {n: hashlib.sha256(t).hexdigest()[:6] if recipe else None for n, t in texts.items()}
