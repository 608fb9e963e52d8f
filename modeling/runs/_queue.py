"""A run's job arrays, and what Slurm says of them.

Each array has a random name, which is written down before it is submitted. So no crash can leave
a job that a later command does not know of. Only squeue is asked: sacct needs accounting.
"""

import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from experiments.common.errors import InputError
from experiments.common.files import read_record

FORMAT_VERSION = 1
RECORD = "array.json"
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}
_CAUSE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*|(?<=slurmstepd)\S* error: .*", re.MULTILINE)


class QueueError(InputError):
    """Slurm did not answer, which says nothing about the jobs."""


class Queued(NamedTuple):
    """One job of an array. Its `state` is empty once Slurm has forgotten it."""

    folder: Path
    place: int
    stage: str
    units: list[str]
    state: str
    reason: str

    @property
    def live(self) -> bool:
        return bool(self.state) and self.state not in _ENDED

    def files(self, ending: str) -> list[Path]:
        """submitit names a job of an array ID_PLACE, and a lone job ID."""
        return [*self.folder.glob(f"*_{self.place}_0_{ending}")] or [
            path for path in self.folder.glob(f"*_0_{ending}") if path.name.count("_") == 2
        ]

    def failure(self) -> str:
        logs = self.files("log.err")
        ended = self.state.lower().replace("_", " ") or "ended"
        name = self.units[0] + f" and {len(self.units) - 1} more" * (len(self.units) > 1)
        if not logs:
            return f"{name}: {ended} before it began."
        causes = _CAUSE.findall(logs[0].read_text("utf-8", errors="replace"))
        cause = causes[-1].removeprefix("experiments.common.errors.InputError:") if causes else ""
        if "Job not requeued because: checkpoint" in cause:
            cause = "It ran out of time before it could store anything. Give a longer --time."
        return f"{name}: {ended}. {cause.strip(': ')[:500]}\n    Log: {logs[0].resolve()}"


def read_queue(run: Path) -> list[Queued]:
    """The jobs of the run's open arrays, oldest first."""
    paths = sorted(run.glob(f"slurm/*/{RECORD}"))
    answers = shutil.which("squeue")
    states = _squeue([path.parent.name for path in paths]) if paths and answers else {}
    jobs = [
        Queued(
            path.parent,
            place,
            record["stage"],
            units,
            *states.get((path.parent.name, place), ("", "")),
        )
        for path in paths
        for record in [read_record(path, FORMAT_VERSION)]
        for place, units in enumerate(record["jobs"])
    ]
    # The cluster's disk may be mounted here. A job that has ended by itself has left a result.
    if not answers and not all(job.files("result.pkl") for job in jobs):
        raise InputError(
            f"{run} was given to Slurm, and without squeue there is no telling whether its jobs "
            f"still run. If they do not, or this is a copy, delete {run / 'slurm'} and try again."
        )
    return jobs


def describe(jobs: Sequence[Queued]) -> str:
    """As in "2 running, 5 pending (Priority)"."""
    counts = Counter(
        job.state.lower() + f" ({job.reason})" * (job.state == "PENDING" and job.reason != "None")
        for job in jobs
        if job.live
    )
    return ", ".join(f"{n:,} {state}" for state, n in sorted(counts.items(), reverse=True))


def _squeue(names: Sequence[str]) -> dict[tuple[str, int], tuple[str, str]]:
    options = ["--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%T|%r"]
    # A user's own filters would hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    done = subprocess.run(
        ["squeue", *options, f"--name={','.join(names)}"],
        capture_output=True,
        text=True,
        env=environment,
    )
    if done.returncode:
        raise QueueError(
            f"squeue failed ({' '.join(done.stderr.split())[:200]}), so the state of this run's "
            "jobs is unknown. They are left as they are; run the same command again later."
        )
    rows = (line.strip().split("|", 3) for line in done.stdout.splitlines())
    return {
        (name, int(place) if place.isdecimal() else 0): (state, reason)
        for name, place, state, reason in rows
    }
