"""Everything that decides a grammar study's results."""

from dataclasses import dataclass

from experiments.common.errors import InputError, check_range
from experiments.grammars import Grammar
from modeling.grammar._architectures import ARCHITECTURES
from modeling.grammar._recurrent import ACTIVATIONS
from modeling.grammar._training import BATCH_SIZE

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Settings:
    """The options of `fit_grammar` that hold for every grammar, checked."""

    architectures: tuple[str, ...]
    parameters: tuple[int, ...]
    layers: tuple[int, ...]
    n_learning_rates: int
    n_seeds: int
    seed: int
    curve_step: int
    activation: str
    disjoint: bool

    def __post_init__(self) -> None:
        for option, values, known in (
            ("--architecture", self.architectures, ARCHITECTURES),
            ("--activation", [self.activation], ACTIVATIONS),
        ):
            if unknown := [value for value in values if value not in known]:
                raise InputError(f"{option} must be {' or '.join(known)}; got {unknown[0]!r}.")
        if not (self.architectures and self.parameters and self.layers):
            raise InputError("At least one architecture, budget and depth are needed.")
        for budget in self.parameters:
            check_range("--parameters", budget, 10, 10_000_000)
        for layers in self.layers:
            check_range("--layers (which counts the output layer)", layers, 2, 100)
        check_range("--learning-rates (a count)", self.n_learning_rates, 1, 1_000)
        check_range("--seeds (a count)", self.n_seeds, 1, 10_000)
        check_range("--curve-step", self.curve_step, BATCH_SIZE, MAX_TRIALS)


@dataclass(frozen=True)
class Course:
    """One grammar, and the trial counts after which its networks are tested."""

    grammar: Grammar
    checkpoints: tuple[int, ...]
