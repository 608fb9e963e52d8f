"""The cost of language production, from a few timed steps."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from modeling.production._feedback import fit_vectors, vectors_at_once
from modeling.production._plan import Speaker
from modeling.production._training import Instructed, train_rnn
from modeling.runs.devices import one_fast_thread
from modeling.runs.estimate import seconds_of

_N_STEPS = 10


def seconds_for(speaker: Speaker, n_tasks: int, n_rnns: int) -> tuple[float, float]:
    """If every vector stops as early as it may, and if none stops early."""
    feedback, speaking = speaker.recipe.feedback, speaker.recipe.speaking
    brief, n = replace(speaker, max_steps=_N_STEPS), vectors_at_once(feedback)
    few = speaker.network.instructions.groupby("task").head(1)[::7]
    with one_fast_thread(), torch.inference_mode(False), torch.enable_grad():
        learner, source = speaker.load(few["instruction"].tolist())
        fitting = seconds_of(lambda: fit_vectors(brief, learner, source, "DM", 0, n))
        with TemporaryDirectory() as folder:
            taught = Instructed(brief, learner, source, few)
            learning = seconds_of(lambda: train_rnn(brief, taught, Path(folder, "rnn"), ""))

    def cost(n_steps: int, timed: float, of: int) -> float:
        return min(n_steps, speaker.max_steps or n_steps) * timed / min(_N_STEPS, of)

    fewest, most = (
        n_tasks
        * feedback.vectors
        / n
        * cost(epochs * feedback.epoch_steps, fitting, feedback.n_steps)
        + n_rnns * cost(speaking.n_steps, learning, speaking.n_steps)
        for epochs in (feedback.min_epochs, feedback.max_epochs)
    )
    return fewest, most
