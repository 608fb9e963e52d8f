"""What the speakers said, and how their partners did."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from experiments.common.tables import read_written

_SPEAKER = ["model", "recipe", "holdout", "seed", "production", "variant", "held_out_of"]
_HELD_OUT = {
    "nothing": "all tasks trained",
    "sensorimotor": "tasks held out of the sensorimotor network",
    "both": "tasks held out of both networks",
}
_GIVEN = ["any", "novel", "vectors", "instructions"]
_N_EXAMPLES = 10


@dataclass(frozen=True, repr=False, eq=False)
class Descriptions:
    """A production run's tables; each is also a CSV file in `folder`. Prints as a summary.

    Attributes
    ----------
    feedback : one row for each vector that was found from motor feedback, with its accuracy
    sentences : each sentence said, how often, and the task whose instruction it `matches`
    confusion : one row for each speaker and task; a column for each task, and one for "novel"
    partners : one row for each speaker, partner, task and what the partner was `given`
    """

    folder: Path
    feedback: pd.DataFrame
    sentences: pd.DataFrame
    confusion: pd.DataFrame
    partners: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Descriptions":
        text = [
            "model",
            "recipe",
            "holdout",
            "production",
            "variant",
            "partner_holdout",
            "sentence",
        ]
        names = ("feedback", "sentences", "confusion", "partners")
        return cls(folder, *(read_written(folder / f"{name}.csv", text) for name in names))

    def __repr__(self) -> str:
        said = dict(iter(self.sentences.groupby(_SPEAKER)))
        parts = [_summary(rows, said[who]) for who, rows in self.partners.groupby(_SPEAKER)]
        n_drawn = self.feedback["draws"][self.feedback["vector"] == 1].sum()
        if n := n_drawn - self.feedback["passed"].sum():
            parts.append(f"{n:,} of {n_drawn:,} vectors drawn never met the criterion.")
        if not self.partners["complete"].all():
            parts.append("INCOMPLETE: --max-steps stopped these speakers, or their networks.")
        return "\n\n".join([*parts, f"Tables: {self.folder}"])


def _summary(scores: pd.DataFrame, said: pd.DataFrame) -> str:
    who = scores.iloc[0]
    own, novel = (
        said["n"][said["matches"] == match].sum() / said["n"].sum()
        for match in (said["task"], "novel")
    )
    by_task = scores.groupby(["partner", "given", "task"])[["accuracy", "strict_accuracy"]].mean()
    cells = by_task.groupby(["partner", "given"]).apply(_both)
    table = cells.unstack(fill_value="").filter(_GIVEN).rename_axis(index=None, columns="Given:")
    listener = min(scores["partner"], key=lambda kind: (kind == "itself", kind))
    examples = scores[(scores["given"] == "example") & (scores["partner"] == listener)]
    sentences = examples.groupby("task", sort=False)["sentence"].first()
    return "\n".join(
        [
            f"{who['model']} ({who['recipe']}), hold-out {who['holdout']}, seed {who['seed']}, "
            f"{who['production']} production; {_HELD_OUT[who['held_out_of']]}",
            f"Of {said['n'].sum():,} sentences, {own:.0%} are instructions of the right task, "
            f"{max(0, 1 - own - novel):.0%} of another, and {novel:.0%} novel.",
            "Partners' mean accuracy over tasks, and in brackets strict accuracy:",
            table.to_string(),
            f"The commonest sentence for some tasks, with its score (partner: {listener}):",
            *(
                f"  {task:<15}{_both(examples[examples['task'] == task]):>16}  {sentence}"
                for task, sentence in sentences[:: max(1, len(sentences) // _N_EXAMPLES)].items()
            ),
        ]
    )


def _both(scores: pd.DataFrame) -> str:
    return f"{scores['accuracy'].mean():.1%} ({scores['strict_accuracy'].mean():.1%})"
