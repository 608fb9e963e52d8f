"""A simulated participant: a fragment memory, with lapses, reaction times and a use for rules.

Its constants give plausible data; they were fitted to nobody.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.sessions._writer import Answer
from experiments.sessions.fragments import FragmentMemory
from experiments.sessions.schedule import LEARNING_PHASE, Trial


@dataclass(frozen=True)
class Participant:
    """One person's traits.

    Attributes
    ----------
    learning_rate, retention, bias : of their `FragmentMemory`
    lapse : chance of a guess
    rule_use : chance of applying the rules while they are in view; from memory, its square
    pace : median seconds for deciding on a six-letter string
    """

    learning_rate: float
    retention: float
    bias: float
    lapse: float
    rule_use: float
    pace: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Participant":
        return cls(
            learning_rate=rng.lognormal(math.log(0.25), 0.5),
            retention=1 - rng.lognormal(math.log(0.002), 0.5),
            bias=rng.normal(0, 0.3),
            lapse=rng.beta(2, 18),
            rule_use=rng.beta(8, 2),
            pace=rng.lognormal(math.log(1.2), 0.25),
        )

    def answer(self, schedule: Sequence[Trial], rng: np.random.Generator) -> Iterator[Answer]:
        memory = FragmentMemory(self.learning_rate, self.retention, self.bias)
        for trial in schedule:
            belief = memory.p_grammatical([trial.string]).item()
            rule_use = {LEARNING_PHASE: 0, "explicit": self.rule_use}.get(
                trial.phase, self.rule_use**2
            )
            if rng.random() < self.lapse:
                response = rng.random() < 0.5
            elif rng.random() < rule_use:
                response = trial.grammatical
            else:
                response = rng.random() < belief
            doubt = 1 - abs(2 * belief - 1)
            log_time = 0.06 * (len(trial.string) - 6) + 0.3 * (doubt - 0.5) + rng.normal(0, 0.35)
            yield Answer(trial, response, 0.3 + self.pace * math.exp(log_time))
            memory.learn([trial.string], [trial.grammatical])
