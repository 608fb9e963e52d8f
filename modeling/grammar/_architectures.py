"""The architectures by name, their widths for a budget, and their learning rates."""

from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np

from experiments.common.errors import InputError
from experiments.grammars import Grammar
from modeling.grammar._feedforward import FeedforwardStack
from modeling.grammar._recurrent import RecurrentStack
from modeling.grammar._stack import Shape, Stack

ARCHITECTURES: dict[str, type[Stack[Any]]] = {"ff": FeedforwardStack, "rnn": RecurrentStack}

# The paper pads every grammar's strings to 12 letters, also where none is that long.
MIN_INPUT_LENGTH = 12
MAX_BUDGET_ERROR = 0.25


@cache
def fit_budget(
    grammar: Grammar, architecture: str, parameters: int, layers: int, activation: str
) -> Shape:
    """The shape of equal hidden widths whose parameter count is nearest to the budget."""

    def shape(width: int) -> Shape:
        length = max(grammar.max_length, MIN_INPUT_LENGTH)
        return Shape(grammar.letters, length, layers, width, activation)

    def excess(width: int) -> int:
        return ARCHITECTURES[architecture].n_parameters(shape(width)) - parameters

    above = bisect_left(range(parameters), 0, lo=1, key=excess)
    width = min(max(above - 1, 1), above, key=lambda width: abs(excess(width)))
    if abs(excess(width)) > MAX_BUDGET_ERROR * parameters:
        raise InputError(
            f"--parameters {parameters} is too few for {architecture} with {layers} layers on "
            f"grammar {grammar.name}: the nearest network has {parameters + excess(width)}."
        )
    return shape(width)


def learning_rates(architecture: str, n_rates: int) -> list[float]:
    """Log-spaced over the architecture's range; a single rate is the middle of that range."""
    low, high = ARCHITECTURES[architecture].rate_range
    rates = np.geomspace(low, high, n_rates) if n_rates > 1 else [np.sqrt(low * high)]
    # Rounded, so that the rate in a table is exactly the rate that was used.
    return [float(f"{rate:.4g}") for rate in rates]
