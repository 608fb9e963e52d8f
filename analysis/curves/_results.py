"""What a grammar study found."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from analysis.curves.means import PARTICIPANTS
from analysis.curves.paper import BIGRAM
from analysis.report import Report
from experiments.common.figures import SIMULATED


@dataclass(frozen=True, repr=False)
class GrammarResults:
    """The summary tables of a run; each is also a CSV file in `folder`. Prints as a summary.

    Those up to `distances` are the search's, and empty if there was none.

    Attributes
    ----------
    cells : DataFrame
        Every cell's mean at the end of training.
    chosen : DataFrame
        One cell for each grammar, architecture and budget, and what it was chosen by.
    chosen_curves : DataFrame
        Those cells' rows of curves.csv.
    mean_curves, mean_lengths : DataFrame
        Accuracy over trials and over string length, for each agent.
    distances : DataFrame
        From the participants to each other agent; empty without sessions.
    simulated : bool
        The participants are simulated.
    report : Report or None
        The comparison with the participants, if there are any.
    evidence, verdict : DataFrame
        Each participant's evidence for each learner, and the learners' standing in each grammar
        and group. Empty without sessions. Of the two, only the first is a file in `folder`.
    answer : str
        The verdict in words.
    """

    folder: Path
    cells: pd.DataFrame
    chosen: pd.DataFrame
    chosen_curves: pd.DataFrame
    mean_curves: pd.DataFrame
    mean_lengths: pd.DataFrame
    distances: pd.DataFrame
    simulated: bool
    report: Report | None = None
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame)
    verdict: pd.DataFrame = field(default_factory=pd.DataFrame)
    answer: str = ""

    def __repr__(self) -> str:
        lines = [*self._search(), ""] if len(self.cells) else []
        lines.append(f"Tables:  {self.folder}")
        if len(self.cells):
            lines.append(f"Figures: {self.folder / 'figures' / 'curves.png'}")
        if self.report:
            lines += ["", repr(self.report)]
        elif self.answer:
            lines += ["", *[SIMULATED] * self.simulated, textwrap.fill(self.answer, 100)]
        return "\n".join(lines)

    def _search(self) -> Iterator[str]:
        counts = self.cells[["n_seeds", "n_diverged"]].sum()
        kind = "runs" if "setting" in self.cells else "networks"
        yield (
            f"{counts['n_seeds']:,} {kind} in the search; "
            f"{counts['n_diverged']:,} diverged and count as chance."
        )
        if self.simulated:
            yield "The participants are SIMULATED."
        final = self.mean_curves.drop_duplicates(["grammar", "agent", "parameters"], keep="last")
        baseline = final[final["agent"] == BIGRAM].set_index("grammar")["accuracy"]
        for chosen_by, chosen in self.chosen.groupby("chosen_by"):
            table = chosen[["grammar", "architecture", "parameters", "layers", "trials"]].assign(
                rate=chosen["learning_rate"], **chosen.filter(["setting"])
            )
            for name in ("parameters", "layers", "rate"):
                table[name] = ["" if pd.isna(value) else f"{value:.10g}" for value in table[name]]
            table["accuracy"], table[BIGRAM] = chosen["accuracy"], chosen["grammar"].map(baseline)
            if chosen_by == PARTICIPANTS:
                heading = "Cells nearest the participants' last block (gap: between the curves):"
                gaps = self.distances.query("over == 'trials'").rename(
                    columns={"agent": "architecture"}
                )
                gaps = chosen.merge(gaps, "left", ["grammar", "architecture", "parameters"])
                table = table.assign(target=chosen["target"], gap=gaps["mean_gap"].to_numpy())
                people = final[final["agent"] == PARTICIPANTS].set_index("grammar")["n"]
                table["participants"] = chosen["grammar"].map(people)
            else:
                heading = "No sessions, so cells are chosen on validation accuracy:"
            yield from ("", heading, table.to_string(index=False, float_format="{:.3f}".format))
