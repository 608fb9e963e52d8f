"""From sessions and a run to the page, with the answer first."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import log
from pathlib import Path

from analysis.curves.awareness import read_codes
from analysis.curves.comparison import Comparison, compare
from analysis.curves.people import Group, read_groups
from analysis.curves.quality import faults
from analysis.curves.run import open_run
from analysis.report._page import Item, LeftOut, Page, Table, attempt
from analysis.report._phrases import counted, listed
from analysis.report.grammar import _closeness as closeness
from analysis.report.grammar._awareness import awareness_section
from analysis.report.grammar._methods import methods_section
from analysis.report.grammar._networks import Networks
from analysis.report.grammar._paper import paper_section
from analysis.report.grammar._participants import (
    above_chance,
    accuracy_finding,
    participants_section,
    participants_table,
    quality_section,
)
from analysis.report.grammar._recovery import power_findings, recoveries, recovery_items
from experiments.common.errors import InputWarning

_QUESTION = "Which network is closer?"


@dataclass
class _Answer:
    headline: str
    findings: list[str]
    items: list[Item]


def grammar_page(
    run: Path | None,
    sessions: Path | None,
    reports: Path | None,
    grammars: Sequence[str],
    seed: int,
) -> Page:
    opened = open_run(run, grammars) if run else None
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        groups = read_groups(sessions, grammars) if sessions else {}
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    notes = [str(warning.message) for warning in caught if warning.category is InputWarning]
    notes += faults(groups) if groups else []
    codes = read_codes(reports, participants_table(groups)) if reports else None
    # What the statistics would warn of is in the notes and captions.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The classical ANOVA leaves out", InputWarning)
        comparison = compare(opened, groups) if opened else None
        networks = Networks(comparison, seed) if comparison else None
        answer = _answer(groups, comparison, networks, seed)
        sections = {"Data quality": [*quality_section(groups, notes)]} if groups else {}
        sections[_QUESTION] = answer.items
        if sessions:
            sections["Participants"] = [*participants_section(groups)]
            sections["Knowledge of the rules"] = [
                *awareness_section(sessions, groups, codes, opened, seed)
            ]
        if comparison and comparison.cohorts:
            sections["The paper's comparison"] = [*paper_section(comparison)]
        if networks:
            sections["Networks"] = [*networks.section()]
    tables = [item.name for items in sections.values() for item in items if isinstance(item, Table)]
    sections["Methods"] = [*methods_section(groups, comparison, tables, seed)]
    answer.findings += comparison.cuts if comparison else []
    if notes:
        answer.findings.append(f"Below, under data quality: {counted(len(notes), 'note')} to read.")
    simulated = any(group.simulated for group in groups.values())
    subject = listed([*["participants"] * bool(groups), *["networks"] * bool(run)])
    return Page(
        f"Artificial grammar learning: {subject}",
        answer.headline,
        answer.findings,
        sections,
        simulated,
    )


def _answer(
    groups: Mapping[str, Group], comparison: Comparison | None, networks: Networks | None, seed: int
) -> _Answer:
    accuracies = [accuracy_finding(name, group) for name, group in groups.items()]
    title = "The comparison of participants and networks"
    if not comparison:
        reason = "No run was given. Train networks with fit_grammar.py --sessions."
        if all((group.sessions["string"] == "").all() for group in groups.values()):
            reason = "No run was given, and the sessions have no strings to train networks on."
        return _Answer(
            _about_chance(groups),
            [*accuracies, "No networks were compared."],
            [LeftOut(title, reason)],
        )

    found, untested = closeness.verdicts(
        comparison, seed, "Cross-validated distances and their posterior"
    )
    ceilings, no_ceiling = closeness.ceilings(comparison)
    recovered, unrecovered = recoveries(comparison, seed)
    unmatched = [LeftOut(f"{title} ({name})", why) for name, why in comparison.unmatched.items()]
    items: list[Item] = [
        *(unmatched if groups else [LeftOut(title, "No sessions were given.")]),
        *attempt("Cross-validated distances", [*closeness.posterior_items(found), *untested]),
        *attempt("Noise ceiling", [*closeness.ceiling_items(ceilings), *no_ceiling]),
        *attempt("Model recovery", [*recovery_items(recovered), *unrecovered]),
    ]
    if comparison.cohorts:
        items += attempt("Error consistency", closeness.consistency_items(comparison))
    if networks and not groups:
        findings = [
            *networks.findings(),
            "No participants were given, so this is not about which is closer to people.",
        ]
        return _Answer(networks.headline(), findings, items)
    reasons = [f"Left out: {item.analysis}. {item.reason}" for item in (*unmatched, *untested)]
    if not found:
        return _Answer(
            "These data cannot say which network is closer to the participants.",
            [*reasons, *accuracies],
            items,
        )
    undecided = [name for name, verdict in found.items() if not verdict.closer]
    findings = [
        *(verdict.finding for verdict in found.values()),
        *closeness.ceiling_findings(ceilings),
        *power_findings(recovered, undecided),
        *_chance_findings(groups),
        *reasons,
    ]
    return _Answer(closeness.headline(found), findings, items)


def _not_above_chance(groups: Mapping[str, Group]) -> list[str]:
    return [name for name, group in groups.items() if above_chance(group) < log(3)]


def _about_chance(groups: Mapping[str, Group]) -> str:
    unclear = _not_above_chance(groups)
    clear = [name for name in groups if name not in unclear]
    claims = {
        "The participants classified strings above chance": clear,
        "It is not established that the participants were above chance": unclear,
    }
    return " ".join(
        claim + (f" on {listed(names)}." if len(groups) > 1 else ".")
        for claim, names in claims.items()
        if names
    )


def _chance_findings(groups: Mapping[str, Group]) -> Iterator[str]:
    if unclear := _not_above_chance(groups):
        yield (
            f"On {listed(unclear)}, the participants are not clearly above chance, so a network "
            "can match them by failing to learn."
        )
