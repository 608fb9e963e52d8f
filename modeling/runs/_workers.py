"""Local worker processes that never outlive their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import islice
from typing import Any

from experiments.common.errors import InputError


def run_jobs(
    jobs: Iterable[Callable[[], None]], n_workers: int, cards: Sequence[str] = ()
) -> Generator[None, None, None]:
    """Run picklable jobs, yielding once as each ends. One worker means this process.

    Workers take the GPU `cards` by turns, and each takes the next job when it is free.
    """
    if n_workers == 1:
        yield from (job() for job in jobs)
        return
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    waiting = iter(jobs)
    seats = (cards, context.Value("i", 0)) if len(cards) > 1 else None
    with ProcessPoolExecutor(n_workers, context, _start_worker, (lifeline, seats)) as pool:
        running: set[Future[None]] = set()
        try:
            # A short queue keeps the workers busy, and memory flat however long the run.
            while running := running | {
                pool.submit(job) for job in islice(waiting, 2 * n_workers - len(running))
            }:
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in ended)
        except BrokenProcessPool:
            raise InputError(
                "A worker process died. Finished work is kept, so run the same command again; if "
                "memory is short, with fewer --workers. (A Python script must make this call "
                'under `if __name__ == "__main__":`.)'
            ) from None
        except BaseException:
            held_end.close()
            raise


def _start_worker(lifeline: Any, seats: tuple[Sequence[str], Any] | None) -> None:
    _follow_parent(lifeline)
    if seats:
        cards, count = seats
        with count.get_lock():  # CUDA reads the variable when it is first used, which is later.
            os.environ["CUDA_VISIBLE_DEVICES"] = cards[count.value % len(cards)]
            count.value += 1


def _follow_parent(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and exit once its end of the pipe closes, as on any kill."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
