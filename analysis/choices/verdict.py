"""Which learner explains a group of participants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from scipy.special import softmax

from analysis.bayes import ModelSelection, select_models

NAMED_ABOVE = 0.95
# A participant's own best learner is clear at this probability, with all equally likely before.
CLEAR = 0.9


@dataclass(frozen=True, eq=False)
class Verdict:
    """For the participants of one grammar and group.

    Attributes
    ----------
    log_evidence : participants × the learners that all of them have
    learners : what run.json says of each
    """

    grammar: str
    group: str
    log_evidence: pd.DataFrame
    learners: Mapping[str, Mapping[str, Any]]

    @property
    def label(self) -> str:
        return f"{self.grammar} ({self.group})" if self.group else self.grammar

    @cached_property
    def selection(self) -> ModelSelection:
        return select_models(self.log_evidence)

    @property
    def leader(self) -> str:
        return str(self.selection.models["frequency"].idxmax())

    @property
    def certainty(self) -> float:
        return float(self.selection.models["protected_exceedance"][self.leader])

    @property
    def named(self) -> str:
        """The learner that the data single out, or nothing."""
        return self.leader if self.certainty > NAMED_ABOVE else ""

    @property
    def yardstick(self) -> str:
        """The baseline that matches accuracy and nothing else."""
        return next(
            name for name in self.log_evidence.columns if self.learners[name]["knows_classes"]
        )

    @property
    def contender(self) -> str:
        """The commonest learner that is no baseline; nothing if there are only those."""
        ranked = self.selection.models["frequency"].sort_values(ascending=False, kind="stable")
        return next((name for name in ranked.index if not self.learners[name]["baseline"]), "")

    @cached_property
    def best(self) -> pd.DataFrame:
        """Each participant's best `learner` on their own answers alone, and its `probability`."""
        probability = softmax(self.log_evidence, axis=1).max(1)
        return pd.DataFrame(
            {"learner": self.log_evidence.idxmax(axis=1), "probability": probability}
        )

    @property
    def mix(self) -> "pd.Series[int]":
        """Counts, if two or more learners are each clearly the best for a fifth of the people."""
        counts = self.best["learner"][self.best["probability"] >= CLEAR].value_counts()
        common = counts[counts >= max(2, len(self.best) / 5)]
        return common if len(common) > 1 else common[:0]

    def among(self, learners: Sequence[str]) -> "Verdict":
        return Verdict(self.grammar, self.group, self.log_evidence[[*learners]], self.learners)

    def table(self) -> pd.DataFrame:
        models = self.selection.models.rename(columns={"model": "learner"})
        n_best = self.best["learner"].value_counts().reindex(models.index, fill_value=0)
        table = models.assign(best_for=n_best, named=models["learner"] == self.named)
        table.insert(0, "grammar", self.grammar)
        table.insert(1, "group", self.group)
        return table.sort_values("frequency", ascending=False, kind="stable")


def judge(evidence: pd.DataFrame, learners: Mapping[str, Mapping[str, Any]]) -> list[Verdict]:
    """From the rows of evidence.csv. Grammars and groups are never pooled."""
    verdicts = []
    for (grammar, group), rows in evidence.groupby(["grammar", "group"]):
        wide = rows.pivot(index="participant", columns="learner", values="log_evidence")
        wide = wide.filter([*learners]).dropna(axis=1)
        verdicts.append(Verdict(str(grammar), str(group), wide, learners))
    return verdicts


def verdict_table(verdicts: Iterable[Verdict]) -> pd.DataFrame:
    return pd.concat((verdict.table() for verdict in verdicts), ignore_index=True)
