"""Telling a stored network something, and seeing what it does."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments.common.errors import InputError, check_range, warn
from experiments.tasks.instructions import clean_sentence, words
from experiments.tasks.table import find_task
from modeling.language.models import WORDS
from modeling.sensorimotor._plot import plot_trial
from modeling.sensorimotor.learner import RECORD, load_learner
from modeling.sensorimotor.testing import mean_scores, outputs_of
from modeling.sensorimotor.trials import Trials, TrialSource

SHIPPED = Path(__file__).with_name("trained")
MAX_TRIALS = 5_000


@dataclass(frozen=True, repr=False, eq=False)
class Attempt:
    """How a network did on one task, given one sentence. Prints as a few lines.

    Attributes
    ----------
    trained : the network trained on this task, under other sentences or this one
    outputs : (n_steps, n_trials, 33) for `trials`
    """

    sentence: str
    task: str
    accuracy: float
    strict_accuracy: float
    trained: bool
    trials: Trials
    outputs: Tensor
    _network: str = field(kw_only=True)

    def plot(self, index: int = 0) -> Figure:
        """One of the trials: inputs, target and the network's output."""
        return plot_trial(self.trials, index, self.outputs)

    def __repr__(self) -> str:
        lines = [
            f'Told "{self.sentence}", on {len(self.trials.tasks):,} trials of {self.task}:',
            f"accuracy {self.accuracy:.1%}, strict accuracy {self.strict_accuracy:.1%}.",
            f"This network {'trained' if self.trained else 'never trained'} on {self.task}.",
        ]
        if not self.trials.respond.all():
            lines.append(
                "Half of these trials call for no response, so never responding scores 50%."
            )
        return "\n".join([*lines, f"Network: {self._network}."])


def attempt_task(
    sentence: str, task: str, network: Path | None, n_trials: int, seed: int
) -> Attempt:
    sentence, task = clean_sentence(sentence), find_task(task).name
    check_range("--trials", n_trials, 2, MAX_TRIALS)
    learner, record = load_learner(_find(network) if network else SHIPPED, [sentence])
    model = learner.model
    if not model.reads:
        raise InputError(f"A {model.name} network is given a rule vector, and reads no sentences.")
    unknown = [word for word in words(sentence) if word not in learner.vocabulary]
    if model.source == WORDS and unknown:
        warn(f"This network counts words, and ignores those it never met: {', '.join(unknown)}.")
    source = TrialSource(learner.recipe.stride, learner.cells, "cpu")
    trials = source.draw(source.ids([task] * n_trials), source.generator(seed, "instruct", task))
    with torch.no_grad():
        values = learner.network.embed(learner.features([task], [sentence]))
    outputs = outputs_of(learner, values.expand(n_trials, -1), trials)
    accuracy, strict = mean_scores(trials, outputs)
    about = f"{model.name}, {learner.recipe.name} recipe, "
    about += f"hold-out {record['holdout']}, seed {record['seed']}"
    about += "" if record["complete"] else f"; INCOMPLETE, stopped at step {record['steps']:,}"
    trained = task in record["trained_tasks"]
    return Attempt(sentence, task, accuracy, strict, trained, trials, outputs, _network=about)


def _find(folder: Path) -> Path:
    """A network's folder, or a run that has only one."""
    found = [
        path.parent for path in (*folder.glob(RECORD), *sorted(folder.glob(f"networks/*/{RECORD}")))
    ]
    if not found:
        raise InputError(f"{folder} holds no network: there is no {RECORD} in it or in networks/.")
    if len(found) > 1:
        raise InputError(f"{folder} holds {len(found)} networks. Name one, such as {found[0]}.")
    return found[0]
