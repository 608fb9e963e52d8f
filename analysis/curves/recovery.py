"""Model recovery: could this procedure, with so many participants, find the true learner?"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from analysis.curves.closeness import (
    MIN_SEEDS,
    Search,
    closest,
    draw_halves,
    draw_seeds,
    held_out_distances,
    p_closest,
)

N_STUDIES = 100
SIZES = (15, 30, 60, 120, 240)
POWER = 0.8
MIN_RECOVERY_SEEDS = 2 * MIN_SEEDS


def recover(
    search: Search,
    true_cells: Sequence[int],
    sizes: Sequence[int],
    window: int,
    rng: np.random.Generator,
    n_studies: int = N_STUDIES,
) -> pd.DataFrame:
    """Simulate studies in which one learner's `true_cells` entry plays the participants.

    In each study half of the seeds are the networks. Participants are drawn from the other half,
    and answer `window` trials at each point with their network's test accuracy.

    Returns
    -------
    DataFrame
        One row for each ``truth`` and ``n_participants``: the share of studies in which the truth
        was the closest (``wins``), and in which the verdict was ``right`` or ``wrong``.
    """
    # Simulated participants are exchangeable, so all studies can share these draws.
    halves = {size: draw_halves(size, rng) for size in sizes}
    rows = []
    for _ in range(n_studies):
        used, unused = np.array_split(rng.permutation(search.n_seeds), 2)
        means = draw_seeds(search.with_seeds(used), rng)
        for (index, truth), size in product(enumerate(search.learners), sizes):
            accuracy = search.test[index, true_cells[index], rng.choice(unused, size)]
            people = rng.binomial(window, accuracy) / window
            p = p_closest(held_out_distances(means, halves[size], people))
            wins, named = (p[index] == p.max()) / (p == p.max()).sum(), closest(search.learners, p)
            rows.append((truth, size, wins, named == truth, named not in (truth, "")))
    table = pd.DataFrame(rows, columns=["truth", "n_participants", "wins", "right", "wrong"])
    return table.groupby(["truth", "n_participants"], as_index=False).mean()


def participants_needed(recovery: pd.DataFrame, outcome: str) -> int | None:
    """The size from which on `outcome` has the power, under every truth in the table."""
    worst = recovery.groupby("n_participants")[outcome].min()[::-1].cummin()
    return int(worst.index[worst >= POWER].min()) if (worst >= POWER).any() else None
