"""A grammar study: its inputs, all checked before any work, and its stages."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.common.errors import InputError, check_range, warn
from experiments.grammars import Grammar, load_grammar
from experiments.sessions.cohort import Cohort, read_cohorts
from modeling.grammar._architectures import fit_budget, learning_rates
from modeling.grammar._datasets import draw_dataset
from modeling.grammar._search import baseline_units, search_units
from modeling.grammar._yoked import yoked_units
from modeling.grammar.settings import MAX_TRIALS, Course, Settings
from modeling.runs.devices import Compute, one_fast_thread
from modeling.runs.estimate import Estimate, seconds_of
from modeling.runs.folder import RunFolder, Sharing, look_at_run, open_run

PAPER_GRAMMARS = ("A", "B", "CF", "CS")
PAPER_TRIALS = 500
MAX_CURVE_POINTS = 1_000
_SEARCHED = ("curves", "lengths")
# A unit takes about half a second.
_SHARING = Sharing(jobs_a_batch=120)
_N_TIMED = 11


@dataclass(frozen=True)
class Study:
    settings: Settings
    courses: list[Course]
    cohorts: list[Cohort]
    compute: Compute

    def open(self, out: Path, progress: bool) -> AbstractContextManager[RunFolder]:
        files = [file for cohort in self.cohorts for file in cohort.trials["file"].unique()]
        inputs = {file: hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files}
        return open_run(out, self._record(), inputs=inputs, compute=self.compute, progress=progress)

    def estimate(self, out: Path) -> Estimate:
        run, device = look_at_run(out, self._record(), self.compute), self.compute.local
        units = search_units(self.settings, self.courses, device)
        missing = [unit for unit in units if not run.has(unit.name, _SEARCHED)]
        # Evenly from the first seed's, since every seed costs the same.
        shapes = missing[: max(1, len(missing) // self.settings.n_seeds)]
        timed = shapes[:: 1 + len(shapes) // _N_TIMED]
        with one_fast_thread():
            total = sum(seconds_of(unit.compute) for unit in timed)
        seconds = total / max(len(timed), 1) * len(missing)
        basis = f"From {len(timed)} stacks of networks, timed on this computer's {device}."
        return Estimate(
            len(missing) * self.settings.n_learning_rates,
            run.count_jobs(missing, _SHARING),
            (seconds, seconds),
            basis + " Yoked networks come on top." * bool(self.cohorts),
        )

    def search(self, run: RunFolder) -> None:
        """Write curves.csv, lengths.csv and baseline.csv."""
        units = partial(search_units, self.settings, self.courses, self.compute.device)
        run.fill("Search", _SEARCHED, units, _SHARING)
        # Too quick to be worth starting workers for.
        here = replace(run, compute=Compute("cpu", 1), progress=False)
        here.fill("Baseline", ["baseline"], partial(baseline_units, self.settings, self.courses))

    def yoke(self, run: RunFolder, chosen: pd.DataFrame) -> None:
        """Write yoked.csv, if there are participants."""
        if self.cohorts:
            arguments = (self.settings, self.courses, self.cohorts, chosen, self.compute.device)
            run.fill("Yoked networks", ["yoked"], partial(yoked_units, *arguments), _SHARING)

    def _record(self) -> dict[str, Any]:
        n_rates = self.settings.n_learning_rates
        return {
            "study": "grammar",
            **asdict(self.settings),
            "learning_rates": {a: learning_rates(a, n_rates) for a in self.settings.architectures},
            "grammars": {course.grammar.name: course.grammar.to_dict() for course in self.courses},
            "checkpoints": {course.grammar.name: course.checkpoints for course in self.courses},
            "sessions": {cohort.grammar.name: _describe(cohort) for cohort in self.cohorts},
        }


def plan_study(
    settings: Settings,
    grammars: Sequence[str | Path | Grammar],
    sessions: str | Path | None,
    n_trials: int | None,
    compute: Compute,
) -> Study:
    """Read and check everything, so that a mistake shows before the run folder is touched."""
    if n_trials is not None:
        check_range("--trials", n_trials, 1, MAX_TRIALS)
    if not grammars and sessions is None:
        grammars = PAPER_GRAMMARS
    named: dict[str, Grammar] = {}
    for grammar in map(load_grammar, grammars):
        if named.setdefault(grammar.name.lower(), grammar) != grammar:
            raise InputError(f"Two different grammars are named {grammar.name}. Rename one.")
    cohorts = [] if sessions is None else read_cohorts(Path(sessions), [*named.values()], n_trials)
    counts = {cohort.grammar: cohort.n_trials for cohort in cohorts}
    for grammar in named.values():
        if cohorts and grammar not in counts:
            warn(f"Grammar {grammar.name} has no sessions; its cells are chosen on validation.")
        counts.setdefault(grammar, n_trials or PAPER_TRIALS)
    courses = [_plan_course(settings, grammar, count) for grammar, count in counts.items()]
    return Study(settings, sorted(courses, key=lambda c: c.grammar.name), cohorts, compute)


def _plan_course(settings: Settings, grammar: Grammar, n_trials: int) -> Course:
    course = Course(grammar, (*range(settings.curve_step, n_trials, settings.curve_step), n_trials))
    if len(course.checkpoints) > MAX_CURVE_POINTS:
        raise InputError(f"A curve may have {MAX_CURVE_POINTS:,} points. Raise --curve-step.")
    for cell in product(settings.architectures, settings.parameters, settings.layers):
        fit_budget(grammar, *cell, settings.activation)
    # Whether enough strings are left for disjoint sets depends on each seed's draws.
    for seed in range(settings.n_seeds if settings.disjoint else 1):
        draw_dataset(settings, course, seed)
    return course


def _describe(cohort: Cohort) -> dict[str, Any]:
    # A digest of the trials, not the files: moving or re-saving those must not block a resume.
    used = cohort.trials[["participant", "block", "trial", "string", "grammatical", "response"]]
    text = used.to_csv(index=False, lineterminator="\n")
    return {
        "n_participants": cohort.trials["participant"].nunique(),
        "simulated": cohort.simulated,
        "trials_sha256": hashlib.sha256(text.encode()).hexdigest(),
    }
