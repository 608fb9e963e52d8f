"""Everything that decides a grammar study's results."""

from dataclasses import dataclass

from experiments.common.errors import InputError, check_range
from experiments.grammars import Grammar
from modeling.grammar.learners import Network, built_in_learners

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
        activations = dict.fromkeys(
            a for network in networks().values() for a in network.activations
        )
        for option, values, known in (
            ("--architecture", self.architectures, networks()),
            ("--activation", [self.activation], activations),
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
        check_range("--curve-step", self.curve_step, Network.batch_size, MAX_TRIALS)


@dataclass(frozen=True)
class Course:
    """One grammar, and the trial counts after which its networks are tested.

    `tag` ends the names of its units, if the run began with other counts.
    """

    grammar: Grammar
    checkpoints: tuple[int, ...]
    tag: str = ""


def networks() -> dict[str, Network]:
    """The learners whose depth, rate and size are searched."""
    return {name: each for name, each in built_in_learners().items() if isinstance(each, Network)}
