"""Calling a learner's model, which may be anyone's code."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from experiments.common.errors import InputError
from modeling.grammar._lesson import Array

_LIBRARIES = [
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")),
    # Not the packages' own folders, where a user may well keep a file beside the scripts.
    *(
        Path(__file__).resolve().parents[2] / name
        for name in (
            "modeling/grammar",
            "experiments/common",
            "experiments/grammars",
            "experiments/sessions",
        )
    ),
]


class Model(Protocol):
    """One learner with one setting and seed, at some point of its training."""

    def learn(self, strings: list[str], grammatical: Array) -> None:
        """Update from the strings' classes, (n_strings,) booleans."""

    def p_grammatical(self, strings: list[str]) -> ArrayLike:
        """(n_strings,) probabilities. Answering must change nothing."""


def is_users(file: str) -> bool:
    """Whether the file belongs neither to Rulecraft, nor to Python or an installed package."""
    path = Path(file).resolve()
    return not file.startswith("<frozen") and not any(map(path.is_relative_to, _LIBRARIES))


@contextmanager
def blamed(learner: str) -> Iterator[None]:
    """Run a learner's code with autograd on. An error names it, and the user's own last line."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    except InputError as error:
        raise InputError(f"Learner {learner}: {error}") from error.__cause__
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = next((frame for frame in reversed(frames) if is_users(frame.filename)), None)
        where = f" in {last.filename}, line {last.lineno}" if last else ""
        raise InputError(
            f"Learner {learner} failed{where}: {type(error).__name__}: {error!s:.500}"
        ) from error


def as_array(values: ArrayLike) -> Array:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double().numpy()
    return np.array(values, float)


def probabilities(model: Model, strings: list[str], front: tuple[int, ...] = ()) -> Array:
    """The model's answers (*front, n_strings), checked."""
    if not strings:
        return np.empty((*front, 0))
    found = as_array(model.p_grammatical(strings))
    if found.shape != (*front, len(strings)):
        raise InputError(
            f"p_grammatical must give one number for each string. For {len(strings)} "
            f"it gave the shape {found.shape}."
        )
    if (odd := found[(found < 0) | (found > 1)]).size:
        raise InputError(f"p_grammatical must give probabilities from 0 to 1; it gave {odd[0]:g}.")
    return found
