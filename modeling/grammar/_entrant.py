"""A learner in a run: one that reaches any worker, and whose stored work is known to be its own."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import torch

from experiments.common.errors import InputError
from experiments.common.seeding import digest
from modeling.grammar._learner import Learner
from modeling.grammar._model import blamed, is_users

# Raise it when a built-in learner's numbers change, so that stored predictions are made again.
_REVISION = 1
# Of a class: what Python or an abstract base adds, and what moves when a line is added above it.
_INCIDENTAL = {"__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__"}
_INCIDENTAL |= {"_abc_impl", "__annotations__", "__dataclass_fields__", "__dataclass_params__"}


@dataclass(frozen=True, eq=False)
class Entrant:
    """`key` changes with the learner's settings, and with any of the user's code that it uses."""

    learner: Learner
    key: str

    @classmethod
    def of(cls, learner: Learner) -> "Entrant":
        stated = [learner.name, learner.grid, learner.n_seeds, learner.batch_size]
        return cls(learner, digest(_REVISION, *_parts([learner, stated], {})))

    @cached_property
    def _bytes(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self.learner))
        except Exception as error:
            raise InputError(
                f"Learner {self.learner.name} cannot be sent to another process: {error}. "
                "Open files and the like belong in its start method. Or use one worker."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        """No worker can import a notebook's class, so its code goes along."""
        folders = tuple(str(Path(folder).resolve()) for folder in sys.path)
        return _arrive, (self.learner.name, self._bytes, self.key, folders)


@lru_cache(maxsize=64)
def _arrive(name: str, sent: bytes, key: str, folders: tuple[str, ...]) -> Entrant:
    sys.path += [folder for folder in folders if folder not in sys.path]
    with blamed(name):
        return Entrant(cloudpickle.loads(sent), key)


def _parts(value: Any, seen: dict[int, object]) -> Iterator[str]:
    """Text that stands for a value in every process: the user's code in full, other code by name.

    A pickle will not do, since it holds addresses and the names of a notebook's cells.
    """
    if isinstance(value, str | bytes | int | float | complex | os.PathLike | range | None):
        yield repr(value)
    elif isinstance(value, torch.Tensor):
        yield digest(str(value.detach().cpu().tolist()))
    elif isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        yield digest(str(value.shape), value.tobytes().hex())
    elif isinstance(value, set | frozenset):
        yield from sorted(digest(*_parts(item, dict(seen))) for item in value)
    elif isinstance(value, tuple) or id(value) not in seen:
        seen[id(value)] = value  # Held, so that no other object gets its id.
        yield getattr(value if callable(value) else None, "__qualname__", type(value).__name__)
        for part in _contents(value):
            yield from _parts(part, seen)


def _contents(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value.items()]
    if isinstance(value, list | tuple | np.ndarray):
        return [*value]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType):
        named = [(k, v) for k, v in vars(value).items() if not k.startswith("__")]
        return named if _is_users_module(value.__name__) else [value.__name__]
    if isinstance(value, FunctionType):
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # Not yet filled.
                cells.append(cell.cell_contents)
        if not is_users(value.__code__.co_filename):
            return [getattr(value, "__wrapped__", None)]
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, type):
        own = [(k, v) for k, v in sorted(vars(value).items()) if k not in _INCIDENTAL]
        return [value.__bases__, *own] if _is_users_module(value.__module__) else []
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    # Any other object is what a copy of it would be made from.
    with suppress(Exception):
        made = value.__reduce_ex__(4)
        if not isinstance(made, str):
            return [type(value), *([*p] if isinstance(p, Iterator) else p for p in made[1:])]
    return [type(value), getattr(value, "__dict__", None)]


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]


def _is_users_module(name: str) -> bool:
    if name == "__main__" or name not in sys.modules:
        return True
    return is_users(getattr(sys.modules[name], "__file__", None) or "<frozen>")
