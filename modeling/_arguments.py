"""What the training functions do with their arguments before anything heavy is imported."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TypeVar, cast

from experiments.common.errors import InputError

_T = TypeVar("_T")


def require_modeling(*packages: str, slurm: object = None) -> None:
    needed = [*packages, *["submitit"] * bool(slurm)]
    if missing := [name for name in needed if not find_spec(name)]:
        raise InputError(
            'Networks need the modeling extra: pip install ".[modeling]" in a clone, '
            f"or pip install {' '.join(missing)} anywhere."
        )


def listed(values: Iterable[_T]) -> list[_T]:
    """Take one value for a list of one: "CF" must not become the grammars C and F."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [cast(_T, values)]
