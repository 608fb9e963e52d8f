"""The error and the warning that speak to users rather than programmers."""

import warnings


class InputError(ValueError):
    """An option, file or folder cannot be used. The message says where and why."""


class InputWarning(UserWarning):
    """Input was used, but not all of it, or not as the user may expect."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


def check_range(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}; got {value:,}.")
