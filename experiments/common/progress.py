"""Signs of life from work that is usually quick, and long for large inputs."""

import sys
import time
from collections.abc import Collection, Iterator
from typing import TypeVar

_T = TypeVar("_T")

SILENT_SECONDS = 10


def with_progress(items: Collection[_T], label: str) -> Iterator[_T]:
    """Give the items, and print the share that is done after each long silence."""
    shown = time.monotonic()
    for n_done, item in enumerate(items):
        if time.monotonic() - shown >= SILENT_SECONDS:
            print(f"{label}: {n_done / len(items):.0%}", file=sys.stderr, flush=True)
            shown = time.monotonic()
        yield item
