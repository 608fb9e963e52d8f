"""Progress, with the time remaining: a bar over units, and lines from within one."""

import sys
import time
from collections.abc import Iterable
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress, TextColumn


def show_progress(steps: Iterable[None], label: str, n_done: int, n_total: int) -> None:
    """Exhaust `steps`. A log file, which cannot redraw a bar, gets a line for each tenth."""
    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = [*Progress.get_default_columns(), TextColumn("left")]
    with Progress(*columns, console=console, disable=not live, speed_estimate_period=120) as bar:
        task = bar.add_task(label, total=n_total, completed=n_done)
        for count, _ in enumerate(steps, start=n_done + 1):
            bar.advance(task)
            if not live and 10 * count // n_total > 10 * (count - 1) // n_total:
                left = bar.tasks[0].time_remaining
                estimate = f", {timedelta(seconds=left)} left" if left else ""
                console.print(f"{label}: {count / n_total:.0%}{estimate}")


class StepReport:
    """Lines, since workers share the terminal: often at first, then once a minute.

    Without a `label`, it is silent. With a criterion, the work may `end_early`.
    """

    def __init__(self, label: str, first: int, last: int, end_early: bool = False) -> None:
        self.label, self.first, self.last, self.end_early = label, first, last, end_early
        self.began = self.shown = time.monotonic()

    def show(self, step: int, score: str = "") -> None:
        now, pause = time.monotonic(), min(60, 5 + self.shown - self.began)
        if self.label and now - self.shown > pause and step > self.first:
            self.shown, left = now, (now - self.began) / (step - self.first) * (self.last - step)
            eta = "at most " * self.end_early + f"{left / 60:,.1f} min left"
            line = f"{self.label}: step {step:,} of {self.last:,}{score}, {eta}"
            print(line, file=sys.stderr, flush=True)
