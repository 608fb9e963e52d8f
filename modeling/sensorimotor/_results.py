"""What a study of instructed networks found."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from experiments.common.tables import read_written

_CONDITIONS = ["trained", "validation", "zero_shot", "swapped", "compositional"]
_WHO = ["model", "recipe", "holdout", "seed"]


@dataclass(frozen=True, repr=False, eq=False)
class InstructedResults:
    """A run's tables; each is also a CSV file in `folder`. Prints as a summary.

    Attributes
    ----------
    performance : one row for each network, task and condition
    holdout_curves : one row for each network, held-out task and update
    networks : one row each: its steps, cost and folder
    """

    folder: Path
    performance: pd.DataFrame
    holdout_curves: pd.DataFrame
    networks: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "InstructedResults":
        names = ("performance", "holdout_curves", "networks")
        return cls(folder, *(read_written(folder / f"{name}.csv", _WHO[:3]) for name in names))

    def __repr__(self) -> str:
        means = self.performance.groupby([*_WHO, "condition"])[
            ["accuracy", "strict_accuracy"]
        ].mean()
        cells = means["accuracy"].map("{:.1%}".format) + means["strict_accuracy"].map(
            " ({:.1%})".format
        )
        table = cells.unstack(fill_value="").filter(_CONDITIONS).rename_axis(columns=None)
        lines = [
            "Mean accuracy over tasks, and in brackets strict accuracy:",
            table.reset_index().to_string(index=False),
        ]
        if n := (self.networks["complete"] == 0).sum():
            lines.append(f"INCOMPLETE: --max-steps stopped {n} of these. Leave it out to go on.")
        elif n := (self.networks["converged"] == 0).sum():
            lines.append(
                f"{n} of these reached the last epoch without meeting the recipe's criterion."
            )
        return "\n".join([*lines, f"Tables and networks: {self.folder}"])
