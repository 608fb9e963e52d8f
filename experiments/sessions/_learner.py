"""A simulated participant: a fragment learner, unlike either network under study.

It keeps one strength for each fragment it has met, sums those in a string, and corrects
them after feedback. Its constants give plausible data; they were fitted to nobody.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.grammars.covariates import chunks
from experiments.sessions._writer import Answer
from experiments.sessions.schedule import LEARNING_PHASE, Trial


@dataclass(frozen=True)
class FragmentLearner:
    """One person's traits.

    Attributes
    ----------
    learning_rate : step of the delta rule
    retention : share of each strength that is kept from one trial to the next
    bias : log odds of calling an unknown string grammatical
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
    def draw(cls, rng: np.random.Generator) -> "FragmentLearner":
        return cls(
            learning_rate=rng.lognormal(math.log(0.25), 0.5),
            retention=1 - rng.lognormal(math.log(0.002), 0.5),
            bias=rng.normal(0, 0.3),
            lapse=rng.beta(2, 18),
            rule_use=rng.beta(8, 2),
            pace=rng.lognormal(math.log(1.2), 0.25),
        )

    def answer(self, schedule: Sequence[Trial], rng: np.random.Generator) -> Iterator[Answer]:
        strengths: dict[str, float] = defaultdict(float)
        for trial in schedule:
            marked = f"<{trial.string}>"
            fragments = list(dict.fromkeys([*chunks(marked), marked]))
            evidence = self.bias + sum(strengths[fragment] for fragment in fragments)
            belief = 0.5 + 0.5 * math.tanh(evidence / 2)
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
            for fragment in strengths:
                strengths[fragment] *= self.retention
            for fragment in fragments:
                strengths[fragment] += self.learning_rate * (trial.grammatical - belief)
