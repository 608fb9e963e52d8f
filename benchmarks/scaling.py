"""Time and peak memory of the default search, at some seeds and at ten times as many.

    python benchmarks/scaling.py        # 2 and 20 seeds
    python benchmarks/scaling.py 20     # 20 and 200

Each is the real command from start to finish, figures included, on two workers.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

ROOT = Path(__file__).resolve().parents[1]


def measure(script: str, *options: object) -> tuple[float, float, float]:
    """Seconds, and the peak MB of the main process and of its largest worker."""
    peaks: dict[int, int] = {}
    start = time.perf_counter()
    command = [sys.executable, ROOT / script, *map(str, options)]
    main = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while main.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in (main, *main.children()):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)
        time.sleep(0.1)
    if main.returncode:
        sys.exit(f"{script} failed.")
    main_peak = peaks.pop(main.pid)
    return time.perf_counter() - start, main_peak / 1e6, max(peaks.values(), default=0) / 1e6


def search(n_seeds: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as out:
        return measure("modeling/fit_grammar.py", "--seeds", n_seeds, "--workers", 2, "--out", out)


if __name__ == "__main__":
    few = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    table = pd.DataFrame(
        {f"{n} seeds": search(n) for n in (few, 10 * few)}, ["seconds", "main MB", "worker MB"]
    )
    print(table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(2).to_string())
