"""What a dry run finds."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Estimate:
    """The work that a run still lacks. Prints as a few lines.

    Attributes
    ----------
    n_jobs : on a cluster, of the first array; otherwise, the pieces that workers share
    seconds : of one process, from the fewest steps that the recipe allows to the most
    basis : what was timed, and what was not counted
    """

    n_networks: int
    n_jobs: int
    seconds: tuple[float, float]
    basis: str

    def __repr__(self) -> str:
        unit, name = (3600, "hours") if self.seconds[1] >= 7200 else (60, "minutes")
        cost = " to ".join(dict.fromkeys(f"{seconds / unit:,.1f}" for seconds in self.seconds))
        return (
            f"Networks to train: {self.n_networks:,}. Jobs: {self.n_jobs:,}.\n"
            f"Cost: about {cost} {name} of one process.\n{self.basis}\n"
            "This was a dry run: nothing was written or submitted."
        )


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
