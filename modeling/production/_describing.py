"""A speaker's sentences for the tasks that it found from feedback, and what they match."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from experiments.common.files import write_record
from experiments.tasks import TASKS
from experiments.tasks.instructions import TRAINING, VALIDATION, words
from modeling.production._plan import BOTH, Speaker
from modeling.production._rnn import ProductionRNN, pooled
from modeling.production._training import Instructed, train_rnn
from modeling.runs.tensors import write_tensors
from modeling.sensorimotor.batches import take
from modeling.sensorimotor.learner import WEIGHTS

FORMAT_VERSION = 1
NOVEL = "novel"
TABLES = ("sentences", "confusion", "speakers")
_CHECKS_A_SENTENCE = 2


@torch.inference_mode(False)
@torch.enable_grad()
def describe(
    speaker: Speaker, condition: str, vectors: dict[str, list[list[float]]], progress: bool
) -> dict[str, pd.DataFrame]:
    table = speaker.network.instructions
    learner, source = speaker.load(table["instruction"].tolist())
    known = {
        " ".join(words(text)): (text, task)
        for task, _, text in table[table["set"] == TRAINING].to_numpy()
    }
    if condition == BOTH:
        table = table[~table["task"].isin(speaker.network.held_out)]
    told = {
        str(kind): Instructed(speaker, learner, source, rows) for kind, rows in table.groupby("set")
    }
    label = f"{speaker.network.name}, learning to speak" * progress
    rnn, steps, seconds = train_rnn(speaker, told[TRAINING], speaker.checkpoint(condition), label)
    _save(rnn, speaker.out / "speakers" / speaker.name(condition))

    def say(activity: Tensor) -> list[tuple[str, str]]:
        return [known.get(text, (text, NOVEL)) for text in rnn.say(activity)]

    summary = {"steps": steps, "core_seconds": round(seconds), TRAINING: np.nan, VALIDATION: np.nan}
    for kind, instructed in told.items():
        rows, activity = instructed.shuffled(_CHECKS_A_SENTENCE, f"check {kind}")
        summary[kind] = np.mean(instructed.tasks[rows] == [task for _, task in say(activity)])

    said, n_trials = [], speaker.recipe.trials_a_vector * speaker.recipe.feedback.vectors
    for task, found in vectors.items():
        which = np.arange(n_trials) * len(found) // n_trials
        values = take(torch.tensor(found, device=speaker.device), which)
        rng = source.generator(*speaker.identity, "describing", task)
        # In the confidence tasks, noise is the cue.
        trials = source.draw(source.ids([task] * len(values)), rng, noise=TASKS[task].confidence)
        texts = say(pooled(learner.network(values, trials.inputs)[1]))
        said += [(task, 1 + vector, *text) for vector, text in zip(which, texts, strict=True)]
    sentences = pd.DataFrame(said, columns=["task", "vector", "sentence", "matches"])
    tables = (
        sentences.value_counts(sort=False).rename("n").reset_index(),
        confusion(sentences),
        pd.DataFrame([summary]),
    )
    return {
        name: speaker.labelled(rows, held_out_of=condition)
        for name, rows in zip(TABLES, tables, strict=True)
    }


def confusion(sentences: pd.DataFrame) -> pd.DataFrame:
    """The share of each task's sentences that are training instructions of each task, or novel."""
    shares = pd.crosstab(sentences["task"], sentences["matches"], normalize="index")
    tasks = sentences["task"].unique()
    return shares.reindex(index=tasks, columns=[*TASKS, NOVEL], fill_value=0).reset_index()


def _save(rnn: ProductionRNN, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, rnn.state_dict())
    record = {"vocabulary": rnn.vocabulary, "positions": rnn.n_positions}
    write_record(folder / "speaker.json", record, FORMAT_VERSION)
