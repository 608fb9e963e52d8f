"""What a grammar study found."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from analysis.curves.means import BIGRAM, PARTICIPANTS
from analysis.report import Report


@dataclass(frozen=True, repr=False)
class GrammarResults:
    """The summary tables of a run; each is also a CSV file in `folder`. Prints as a summary.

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

    def __repr__(self) -> str:
        counts = self.cells[["n_seeds", "n_diverged"]].sum()
        lines = [
            f"{counts['n_seeds']:,} networks in the search; "
            f"{counts['n_diverged']:,} diverged and count as chance."
        ]
        if self.simulated:
            lines.append("The participants are SIMULATED.")
        final = self.mean_curves.drop_duplicates(["grammar", "agent", "parameters"], keep="last")
        baseline = final[final["agent"] == BIGRAM].set_index("grammar")["accuracy"]
        for chosen_by, chosen in self.chosen.groupby("chosen_by"):
            table = chosen[["grammar", "architecture", "parameters", "layers", "trials"]].assign(
                rate=chosen["learning_rate"].map("{:g}".format),
                accuracy=chosen["accuracy"],
                bigram=chosen["grammar"].map(baseline),
            )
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
            lines += ["", heading, table.to_string(index=False, float_format="{:.3f}".format)]
        lines += [
            "",
            f"Tables:  {self.folder}",
            f"Figures: {self.folder / 'figures' / 'curves.png'}",
        ]
        return "\n".join([*lines, "", repr(self.report)] if self.report else lines)
