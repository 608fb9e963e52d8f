"""The section that answers the question: which architecture is closer to the participants?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.bayes import bayes_ttest
from analysis.bayes.wording import evidence, signed
from analysis.curves.closeness import (
    ARCHITECTURES,
    MIN_PARTICIPANTS,
    MIN_SEEDS,
    Array,
    closer,
    cross_validate,
    noise_ceiling,
    p_rnn_closer,
    posterior,
)
from analysis.curves.comparison import Comparison
from analysis.curves.consistency import error_consistency
from analysis.curves.figures import NAMES
from analysis.report._page import Bullets, Item, LeftOut, Plot, Table, for_each
from analysis.report._phrases import as_row, counted, if_possible, listed, points
from analysis.report.grammar._plots import plot_dots, plot_posterior
from experiments.common.errors import InputError
from experiments.common.seeding import generator


@dataclass(frozen=True)
class Verdict:
    """`distances` (2,) are cross-validated; `draws` are of the first minus the second."""

    grammar: str
    n_people: int
    distances: Array
    draws: Array

    @property
    def closer(self) -> str:
        return closer(p_rnn_closer(self.draws))

    def row(self) -> dict[str, object]:
        low, high = np.quantile(self.draws, [0.025, 0.975])
        return {
            "grammar": self.grammar,
            "participants": self.n_people,
            "distance_ff": self.distances[0],
            "distance_rnn": self.distances[1],
            "difference": self.distances[0] - self.distances[1],
            "low": low,
            "high": high,
            "p_rnn_closer": p_rnn_closer(self.draws),
            "closer": self.closer or "undecided",
        }

    @property
    def finding(self) -> str:
        (ff, rnn), p = self.distances, p_rnn_closer(self.draws)
        low, high = np.quantile(self.draws, [0.025, 0.975])
        verdict = f"{NAMES[self.closer]} is closer" if self.closer else "undecided"
        chance = "over 99%" if p > 0.99 else "under 1%" if p < 0.01 else f"{p:.0%}"
        return (
            f"Grammar {self.grammar}, {counted(self.n_people, 'participant')}: {verdict}. The "
            f"feedforward curve lies {points(ff)} percentage points from theirs and the recurrent "
            f"one {points(rnn)}, a difference of {points(ff - rnn)} (95% interval {points(low)} "
            f"to {points(high)}). The probability that recurrent is closer is {chance}."
        )


def verdicts(
    comparison: Comparison, seed: int, title: str, budget: int | None = None
) -> tuple[dict[str, Verdict], list[LeftOut]]:
    def judge(grammar: str) -> Verdict:
        search, people = comparison.search(grammar, budget), _people(comparison, grammar)
        if search.n_seeds < MIN_SEEDS:
            raise InputError(f"It takes {MIN_SEEDS} seeds, and the run has {search.n_seeds}.")
        rng = generator(seed, "closeness", grammar)
        distances = cross_validate(search, people, rng)
        return Verdict(grammar, len(people), distances, posterior(search, people, rng))

    return for_each(title, {name: name for name in comparison.cohorts}, judge)


def headline(found: Mapping[str, Verdict]) -> str:
    clauses = []
    for side in ("rnn", "ff", ""):
        if names := [name for name, verdict in found.items() if verdict.closer == side]:
            where = f"on grammar{'s' * (len(names) > 1)} {listed(names)}"
            claim = (
                f"{NAMES[side]} networks are closer to the participants"
                if side
                else "the data cannot tell which network is closer"
            )
            clauses.append(f"{where[0].upper()}{where[1:]}, {claim}.")
    return " ".join(clauses)


def verdict_items(name: str, found: Mapping[str, Verdict]) -> Iterator[Item]:
    if found:
        caption = (
            "Cross-validated distances (the mean gap in accuracy), and the posterior of "
            "feedforward minus recurrent. Participants who lack part of the curve are left out."
        )
        yield Table(name, caption, pd.DataFrame(verdict.row() for verdict in found.values()))


def posterior_items(found: Mapping[str, Verdict]) -> Iterator[Item]:
    if found:
        yield (
            "Each architecture's cell, its depth and learning rate, is chosen on half of the "
            "participants and on validation strings, then scored on the other half and on test "
            "strings. A network is called closer when the 95% interval excludes zero."
        )
        yield from verdict_items("closeness", found)
        figure = plot_posterior({name: verdict.draws for name, verdict in found.items()})
        yield Plot("closeness", "The posterior difference between the two distances.", figure)


def ceilings(comparison: Comparison) -> tuple[dict[str, pd.DataFrame], list[LeftOut]]:
    def compute(grammar: str) -> pd.DataFrame:
        return noise_ceiling(comparison.search(grammar), _people(comparison, grammar))

    return for_each("Noise ceiling", {name: name for name in comparison.cohorts}, compute)


def ceiling_tests(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for grammar, table in tables.items():
        ceiling = {"ceiling": table["others"].mean(), "ceiling_with_self": table["everyone"].mean()}
        for name in ARCHITECTURES:
            test = if_possible(bayes_ttest, table[name] - table["others"], alternative="greater")
            row = {"grammar": grammar, "architecture": name, "distance": table[name].mean()}
            rows.append(row | ceiling | as_row(test))
    return pd.DataFrame(rows)


def ceiling_findings(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """A closer network may still be a poor model."""
    tests = ceiling_tests(tables).reindex(columns=["grammar", "log_bf"])
    weakest = tests.fillna({"log_bf": 0}).groupby("grammar")["log_bf"].min()
    if poor := list(weakest.index[weakest > np.log(3)]):
        yield (
            f"On {listed(poor)}, neither network is a good model: each predicts a participant "
            "worse than the other participants do (BF over 3)."
        )


def ceiling_items(tables: Mapping[str, pd.DataFrame]) -> Iterator[Item]:
    if tables:
        yield (
            "No model can be expected to predict one person much better than the other "
            "participants' mean does. Single curves are noisy, so these distances are larger than "
            "those between means."
        )
        caption = (
            "Each participant's distance from the others' mean, and from the cells chosen on "
            "the others; means with 95% intervals."
        )
        shown = {name: table.drop(columns="everyone") for name, table in tables.items()}
        yield Plot("noise_ceiling", caption, plot_dots(shown, "Mean gap in accuracy", 0))
        caption = (
            "The networks' excess over that ceiling. The Bayes factor is for an excess above zero."
        )
        yield Table("noise_ceiling", caption, ceiling_tests(tables))


def consistency_items(comparison: Comparison) -> Iterator[Item]:
    yoked = comparison.yoked[comparison.yoked["parameters"] == comparison.run.budget]
    if yoked.empty:
        raise InputError(
            "The run has no networks that got these participants' strings. "
            "fit_grammar.py --sessions trains them."
        )
    each = error_consistency(yoked)
    tables = {
        name: rows.pivot(index="participant", columns="architecture", values="kappa").dropna()
        for name in comparison.cohorts
        for rows in [each[each["grammar"] == name]]
    }
    lines, rows = [], []
    for name, table in tables.items():
        samples = {str(a): table[a] for a in table}
        if len(samples) == 2:
            samples["rnn − ff"] = table["rnn"] - table["ff"]
        tests = {a: t for a, values in samples.items() if (t := if_possible(bayes_ttest, values))}
        rows += [
            {"grammar": name, "networks": a, "participants": len(table), **as_row(t)}
            for a, t in tests.items()
        ]
        if n_lacking := comparison.cohorts[name].trials["participant"].nunique() - len(table):
            lines.append(
                f"Grammar {name}: {counted(n_lacking, 'participant')} left out, for want of "
                "yoked networks or of errors to compare."
            )
        if test := tests.get("rnn − ff"):
            lines.append(
                f"Grammar {name}: κ is {signed(table['ff'].mean(), 3)} with feedforward and "
                f"{signed(table['rnn'].mean(), 3)} with recurrent networks; "
                f"{evidence(test.log_bf, 'a difference')}."
            )
    yield (
        "Two learners with one curve may still fail on different strings. κ is 0 if networks that "
        "got a participant's own strings err independently of that participant, and 1 if on the "
        "same trials. These cells were chosen by the paper's rule."
    )
    yield Bullets(lines)
    if shown := {name: table for name, table in tables.items() if len(table)}:
        caption = "Error consistency of each participant, and means with 95% intervals."
        yield Plot("error_consistency", caption, plot_dots(shown, "κ", 0))
    if rows:
        table = pd.DataFrame(rows).rename(columns={"difference": "kappa"})
        yield Table("error_consistency", "Mean κ, tested against zero.", table)
    yield Table("error_consistency_each", "Each participant's agreement.", each, folded=True)


def _people(comparison: Comparison, grammar: str) -> Array:
    people = comparison.people(grammar)
    if len(people) < MIN_PARTICIPANTS:
        raise InputError(
            f"It takes {MIN_PARTICIPANTS} participants who answered in every window, "
            f"and there are {len(people)}."
        )
    return people
