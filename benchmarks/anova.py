"""Time the paper's 19-model ANOVA with its 216 subjects, and with 10 and 100 times as many.

python benchmarks/anova.py
"""

import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from analysis.bayes import bayes_anova

PEOPLE = {"A": 15, "B": 15, "CF": 15, "CS": 11}
N_SEEDS = 20


def simulated_table(times: int) -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for (grammar, n_people), agent in product(PEOPLE.items(), ["human", "ff", "rnn"]):
        level, slope = rng.normal([0.6, 0.03], [0.05, 0.01])
        for number in range(times * (n_people if agent == "human" else N_SEEDS)):
            curve = level + rng.normal(0, 0.04) + slope * np.arange(5) + rng.normal(0, 0.05, 5)
            subject = f"{grammar} {agent} {number}"
            rows += [(subject, grammar, agent, point, y) for point, y in enumerate(curve)]
    return pd.DataFrame(rows, columns=["subject", "grammar", "agent", "trials", "accuracy"])


if __name__ == "__main__":
    print("subjects  models  seconds  ratio  largest error")
    first = None
    for times in (1, 10, 100):
        data, start = simulated_table(times), time.perf_counter()
        models = bayes_anova(
            data, "accuracy", between=["agent", "grammar"], within="trials", subject="subject"
        ).models
        seconds = time.perf_counter() - start
        first = first or seconds
        print(
            f"{data['subject'].nunique():8,} {len(models):7} {seconds:8.2f} "
            f"{seconds / first:6.2f} {models['error'].max():14.2%}"
        )
