"""The section on the networks alone: the search, parameter budgets and grammar complexity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from numpy import log, sign

from analysis.bayes import BayesTTest, bayes_ttest
from analysis.bayes.wording import evidence, signed
from analysis.curves.comparison import Comparison
from analysis.curves.complexity import METRICS, complexity_correlations, complexity_table
from analysis.curves.figures import plot_curves, plot_lengths, plot_maps, plot_novelty
from analysis.curves.networks import CELL, at_budget, choose_cells
from analysis.curves.paper import FF, PAIR, RNN, in_words
from analysis.report._page import Bullets, Item, LeftOut, Plot, Table, attempt, for_each
from analysis.report._phrases import as_row, counted, if_possible, in_points, listed
from analysis.report.grammar._closeness import verdicts
from analysis.report.grammar._plots import plot_budgets, plot_complexity
from analysis.report.grammar._shared import MAX_PANELS
from experiments.common.errors import InputError


@dataclass(frozen=True)
class Networks:
    comparison: Comparison
    seed: int

    @cached_property
    def best(self) -> pd.DataFrame:
        """Each budget's best cells on validation, whatever the participants did."""
        return choose_cells(self.comparison.results.cells, {})

    @cached_property
    def leading(self) -> pd.DataFrame:
        return at_budget(self.best, self.comparison.run.budget)

    @cached_property
    def advantages(self) -> tuple[dict[str, BayesTTest], list[LeftOut]]:
        """Recurrent minus feedforward test accuracy, paired by seed."""

        def test(rows: pd.DataFrame) -> BayesTTest:
            scores = rows.pivot(index="seed", columns="architecture", values="accuracy")
            if len(scores) < 2 or {*PAIR} - {*scores.columns}:
                raise InputError("It takes both architectures and two seeds.")
            return bayes_ttest(scores[RNN], scores[FF], paired=True)

        final = self.comparison.run.curves.merge(self.leading.filter([*CELL, "trials"]))
        return for_each(
            "Recurrent against feedforward",
            {str(g): rows for g, rows in final.groupby("grammar")},
            test,
        )

    def headline(self) -> str:
        tests = self.advantages[0]
        if not tests:
            if {*PAIR} <= {*self.comparison.run.searched}:
                return f"The architectures cannot be compared. {self.advantages[1][0].reason}"
            return f"The search has the learning curves of {listed(self.comparison.run.searched)}."
        signs = {g: sign(t.difference) * (t.log_bf > log(3)) for g, t in tests.items()}
        sides = {
            claim: [grammar for grammar in signs if signs[grammar] == side]
            for side, claim in (
                (1, "Recurrent networks are more accurate"),
                (-1, "Feedforward networks are more accurate"),
                (0, "Neither is clearly ahead"),
            )
        }
        return " ".join(
            f"{claim} on {len(names)} of {len(tests)} grammars."
            if len(tests) > MAX_PANELS
            else f"{claim} on grammar{'s' * (len(names) > 1)} {listed(names)}."
            for claim, names in sides.items()
            if names
        )

    def findings(self) -> Iterator[str]:
        if self.leading["grammar"].nunique() > MAX_PANELS:
            yield from if_possible(self._complexity_findings) or []
            return
        for grammar, cells in self.leading.groupby("grammar"):
            scores = (
                f"{in_words(a)} {x:.1%}" for a, x in cells[["architecture", "accuracy"]].to_numpy()
            )
            text = (
                f"Grammar {grammar}, after {cells['trials'].iloc[0]} strings: {', '.join(scores)}."
            )
            test = self.advantages[0].get(str(grammar))
            yield f"{text} Recurrent minus feedforward is {in_points(test)}." if test else text

    def section(self) -> Iterator[Item]:
        cells = self.comparison.results.cells
        noun = "run" if "setting" in cells else "network"
        yield (
            f"The search has {counted(cells['n_seeds'].sum(), noun)}, of which "
            f"{cells['n_diverged'].sum():,} diverged and count as chance."
        )
        yield from attempt("The best cells", self._best())
        yield from attempt("Figures of the search", self._figures())
        yield from attempt("Parameter budgets", self._budgets())
        yield from attempt("Grammar complexity", self._complexity())

    @property
    def _budgets_searched(self) -> list[int]:
        return sorted({*self.best["parameters"].dropna().astype(int)})

    def _best(self) -> Iterator[Item]:
        tests, untested = self.advantages
        yield from untested
        if tests:
            caption = (
                "Test accuracy of the best cells: recurrent minus feedforward, paired by seed."
            )
            rows = pd.DataFrame({"grammar": name, **as_row(test)} for name, test in tests.items())
            yield Table("advantage", caption, rows, folded=len(rows) > MAX_PANELS)
        best = self.best.drop(columns=["chosen_by", "target"])
        yield Table("best_cells", "The cells best on validation.", best, folded=True)
        yield Table("search_cells", "Every cell.", self.comparison.results.cells, folded=True)

    def _figures(self) -> Iterator[Item]:
        results = self.comparison.results
        if self.best["grammar"].nunique() > MAX_PANELS:
            raise InputError(f"The run has over {MAX_PANELS} grammars. Name some with --grammar.")
        if not self.comparison.cohorts:
            yield Plot(
                "learning_curves", "Learning curves of the best cells.", plot_curves(results)
            )
            yield Table("learning_curves", "The means.", results.mean_curves, folded=True)
            yield Plot("string_lengths", "Their accuracy by string length.", plot_lengths(results))
        for budget in self._budgets_searched:
            caption = f"Depth × learning rate at {budget:,} parameters: means over seeds."
            yield Plot(f"maps_{budget}", caption, plot_maps(results, budget))
        caption = "The chosen cells on test strings that did and did not occur in training."
        yield Plot("seen_and_novel", caption, plot_novelty(results))

    def _budgets(self) -> Iterator[Item]:
        budgets = self._budgets_searched
        if not budgets:
            raise InputError("The search has no networks, and only those have a budget.")
        if len(budgets) < 2:
            raise InputError(
                "The run has one budget. fit_grammar.py --parameters all has the paper's four."
            )
        networks = self.best.dropna(subset="parameters").astype({"parameters": int})
        if len(tables := {str(g): rows for g, rows in networks.groupby("grammar")}) <= MAX_PANELS:
            yield Plot(
                "budgets", "The cells best on validation, at each budget.", plot_budgets(tables)
            )
        rows = [
            {"parameters": budget, **verdict.row()}
            for budget in budgets
            for verdict in verdicts(self.comparison, self.seed, "", budget)[0].values()
        ]
        if rows:
            yield Table("budgets", "Which network is closer, at each budget.", pd.DataFrame(rows))

    @cached_property
    def _metrics(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        table = complexity_table(self.comparison.run.grammars, self.leading)
        return table, complexity_correlations(table)

    def _complexity_findings(self) -> list[str]:
        correlations = self._metrics[1]
        wanted = (correlations["score"] == "advantage") & correlations["metric"].isin(METRICS)
        return [
            f"The recurrent advantage against {METRICS[row['metric']].lower()}: r = "
            f"{signed(row['r'])} (95% interval {signed(row['low'])} to "
            f"{signed(row['high'])}); "
            f"{evidence(row['log_bf_negative'], 'a negative correlation')}."
            for row in correlations[wanted].to_dict("records")
        ]

    def _complexity(self) -> Iterator[Item]:
        table, correlations = self._metrics
        yield Bullets(self._complexity_findings())
        caption = "The recurrent networks' advantage on each grammar, against its complexity."
        yield Plot("complexity", caption, plot_complexity(table, correlations))
        caption = "Pearson's r over grammars. BF is two-sided; BF negative is the paper's test."
        yield Table("complexity_correlations", caption, correlations)
        yield Table("complexity", "Each grammar.", table, folded=True)
