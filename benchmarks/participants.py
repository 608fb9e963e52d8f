"""Time and peak memory of importing and reporting, for 200 and 2,000 simulated participants.

python benchmarks/participants.py
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from scaling import ROOT, measure

sys.path.insert(0, str(ROOT))

from experiments.sessions import simulate_sessions

SEARCH = ["--parameters", "1400", "--layers", "2", "--learning-rates", "4", "--seeds", "6"]

if __name__ == "__main__":
    print("step    participants  seconds  ratio  peak MB  ratio")
    first: dict[str, tuple[float, float]] = {}
    for n in (200, 2_000):
        with tempfile.TemporaryDirectory() as scratch:
            table, sessions, run = (Path(scratch, name) for name in ("all.csv", "sessions", "run"))
            pd.concat(map(pd.read_csv, simulate_sessions("A", n, Path(scratch, "raw")))).to_csv(
                table, index=False
            )
            steps = {
                "import": [
                    "experiments/import_sessions.py",
                    table,
                    "--grammar",
                    "A",
                    "--out",
                    sessions,
                ],
                "fit": [
                    "modeling/fit_grammar.py",
                    "--sessions",
                    sessions,
                    *SEARCH,
                    "--no-report",
                    "--out",
                    run,
                ],
                "report": [
                    "analysis/compare_curves.py",
                    "--sessions",
                    sessions,
                    "--run",
                    run,
                    "--out",
                    run / "report",
                ],
            }
            for step, command in steps.items():
                seconds, megabytes, _ = measure(*command)
                base = first.setdefault(step, (seconds, megabytes))
                print(
                    f"{step:7} {n:12,} {seconds:8.0f} {seconds / base[0]:6.1f} "
                    f"{megabytes:8.0f} {megabytes / base[1]:6.1f}",
                    flush=True,
                )
