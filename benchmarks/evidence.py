"""The cost of the evidence from answers, for 20 and for 200 simulated participants of 480 trials.

    python benchmarks/evidence.py

It is the real command with the default learners, on two workers. The sessions' grammar is just a
label, so there is no search. Core-seconds count every process, from start to finish.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from scaling import ROOT, measure

sys.path.insert(0, str(ROOT))

from experiments.sessions import simulate_sessions


def fit(n_participants: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        table, run = Path(scratch, "all.csv"), Path(scratch, "run")
        files = simulate_sessions("B", n_participants, Path(scratch, "raw"))
        pd.concat(map(pd.read_csv, files)).assign(grammar="label").to_csv(table, index=False)
        options = ["--sessions", table, "--no-report", "--workers", 2, "--out", run]
        before = os.times()
        seconds, main, worker = measure("modeling/fit_grammar.py", *options)
        core_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return {
        "seconds": seconds,
        "core-seconds": core_seconds,
        "core-seconds each": core_seconds / n_participants,
        "main MB": main,
        "worker MB": worker,
    }


if __name__ == "__main__":
    table = pd.DataFrame({n: fit(n) for n in (20, 200)})
    print(table.assign(ratio=table[200] / table[20]).round(2).to_string())
