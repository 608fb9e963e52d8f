"""Waiting for a file that a virus scanner or a syncing client holds, as they may on Windows."""

import errno
from collections.abc import Callable
from time import sleep
from typing import TypeVar

T = TypeVar("T")

# Seconds between tries, about ten in all. Most holds last a few milliseconds.
_WAITS = (0.002, 0.005, 0.01, 0.02, 0.05, *[0.1] * 100)
# Windows' ERROR_USER_MAPPED_FILE, which Python reports as an invalid argument.
_MAPPED = 1224


def when_free(action: Callable[[], T]) -> T:
    """Do `action`, which must be safe to repeat. A hold that lasts raises its own error."""
    for wait in _WAITS:
        try:
            return action()
        except OSError as error:
            # Windows gives a hold the same number as a file that is read-only.
            held = isinstance(error, PermissionError) or error.errno == errno.EBUSY
            if not held and getattr(error, "winerror", None) != _MAPPED:
                raise
        sleep(wait)
    return action()
