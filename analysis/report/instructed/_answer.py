"""The report's headline and findings, from the leading recipe."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import pandas as pd

from analysis.bayes.wording import bounded, statistics
from analysis.instructed.clauses import clauses_over_groups
from analysis.instructed.contrasts import over_groups
from analysis.instructed.runs import Runs
from analysis.report._page import Caution, split
from analysis.report._phrases import if_possible, in_points, points, stated
from analysis.report.instructed._clauses import group_scores, permutation
from analysis.report.instructed._comparisons import paired
from analysis.report.instructed._coverage import coverage
from analysis.report.instructed._performance import all_tasks_table, zero_shot, zero_shot_table
from analysis.report.instructed._production import partner_table
from analysis.report.instructed._representations import ccgp_and_accuracy, correlations
from analysis.report.instructed._shared import LEARNER, seeds_phrase, where, with_strict
from experiments.common.errors import InputError
from experiments.common.tables import listed

Tables = Mapping[str, pd.DataFrame]


def answer(runs: Runs, seed: int, lead: str | None) -> tuple[str, list[str]]:
    tables, findings = runs.tables, list[str]()
    if (table := if_possible(zero_shot_table, tables["performance"])) is None:
        headline = "No network here had a hold-out group, so there is no zero-shot figure."
    else:
        first = table.iloc[0]
        headline = (
            f"On {first['tasks']} tasks that it never trained on, {first['model']} scores "
            f"{with_strict(first)}. Recipe: {first['recipe']}; {seeds_phrase(first['seeds'])} "
            "for each hold-out group."
        )
        if lead not in (None, first["recipe"]):
            findings.append(
                Caution(f"No {lead} network had a hold-out group, so that recipe cannot lead.")
            )
        findings += map(_score, (row for _, row in where(table, recipe=first["recipe"]).iterrows()))
        rows = where(zero_shot(tables["performance"]), recipe=first["recipe"])
        for found in (_differences(rows), _clauses(rows, seed), _geometry(tables, first["recipe"])):
            with suppress(InputError):  # The section says why.
                findings += found
    for found in (_validation(tables), _production(tables)):
        with suppress(InputError):
            findings += found
    return headline, [*findings, *map(Caution, _missing(runs))]


def _score(row: "pd.Series[float]") -> str:
    beside = "" if pd.isna(row["published"]) else f"; published, {row['published']:.0%} on all 50"
    return (
        f"{row['model']}: {with_strict(row)} zero-shot on {row['tasks']} tasks, with "
        f"{seeds_phrase(str(row['seeds']))}{beside}."
    )


def _differences(rows: pd.DataFrame) -> Iterator[str]:
    (first, own), *others = split(rows, "model").items()
    for other, theirs in others:
        if other in ("structure", "simple") and (test := if_possible(over_groups, own, theirs)):
            row = paired(own, theirs)
            yield (
                f"{first} minus {other}, over {row['groups']} groups (seeds: {row['seeds']}): "
                f"{in_points(test)} In strict accuracy it is {points(row['strict_difference'])}."
            )


def _clauses(rows: pd.DataFrame, seed: int) -> Iterator[str]:
    model, own = next(iter(split(rows, "model").items()))
    test = permutation(own, seed)
    yield (
        f"For {model}, conditional minus imperative tasks: {points(test['difference'])} points "
        f"(strict {points(test['strict_difference'])}; {seeds_phrase(test['seeds'])}; "
        f"permutation {statistics({'p': test['p']})}, which takes tasks as independent)."
    )
    grouped = clauses_over_groups(group_scores(own))
    yield f"Counting each of {grouped.dof + 1} hold-out groups once, that is {in_points(grouped)}"


def _geometry(tables: Tables, recipe: str) -> Iterator[str]:
    test = correlations(where(ccgp_and_accuracy(tables), recipe=recipe)).iloc[0]
    yield (
        f"CCGP of held-out tasks and zero-shot accuracy: r = {bounded(test['r'])} over {test['n']} "
        f"points (models: {test['model']}), with no test, since they share networks."
    )
    if not test["note"]:
        row = {name: test[f"within_{name}"] for name in ("r", "low", "high", "log_bf")}
        yield (
            f"Within networks, over {test['groups']} hold-out groups, CCGP and accuracy have a "
            f"mean r of {stated(row, '', 'r')}"
        )


def _validation(tables: Tables) -> Iterator[str]:
    table = all_tasks_table(tables["performance"])
    for _, own in table.groupby(["recipe", "model"], sort=False):
        row = own[own["condition"].isin(["trained", "validation"])].iloc[-1]
        beside = "" if pd.isna(row["published"]) else f"; published, {row['published']:.0%}"
        told = (
            "new sentences for trained tasks"
            if row["condition"] == "validation"
            else "trained tasks"
        )
        yield (
            f"Trained on all tasks ({row['recipe']}), {row['model']} scores {with_strict(row)} on "
            f"{told}, with {seeds_phrase(row['seeds'])}{beside}."
        )


def _production(tables: Tables) -> Iterator[str]:
    table = where(partner_table(tables), given="any", held_out_of="nothing")
    partners = {"all tasks": "trained on all tasks", "task held out": "never trained on the task"}
    table = table[table["partner"].isin([*partners])]
    # One speaker's results, and a trial run's only if there is no other.
    lead = table.sort_values("recipe", key=lambda r: r.str.contains("stopped"), kind="stable")
    for _, row in table.merge(lead[LEARNER].head(1)).iterrows():
        yield (
            f"Told by a {row['model']} speaker ({row['recipe']}; {seeds_phrase(row['seeds'])}), "
            f"partners that {partners[row['partner']]} score {with_strict(row)} "
            f"on {row['tasks']} tasks."
        )


def _missing(runs: Runs) -> Iterator[str]:
    table = coverage(runs)
    if (n_recipes := table["recipe"].nunique()) > 1:
        yield f"There are {n_recipes} recipes here, which the tables keep apart."
    if len(partial := table[(table["missing_groups"] != "") & (table["groups"] != "")]):
        # A model may have all groups under one recipe, and few under another.
        models = "; ".join(
            listed([*own.unique()]) + f" ({recipe})" * (n_recipes > 1)
            for recipe, own in partial.groupby("recipe", sort=False)["model"]
        )
        yield (
            f"Hold-out groups are missing for {models}. So those means are over fewer tasks than "
            "the paper's."
        )
