"""The training, validation and test strings of one seed."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from experiments.common.seeding import generator
from experiments.grammars.sampling import Stimulus, draw_stimuli
from modeling.grammar.settings import Course, Settings

N_VALIDATION = 100
N_TEST = 200


@dataclass(frozen=True)
class Dataset:
    training: list[Stimulus]
    validation: list[Stimulus]
    test: list[Stimulus]

    @cached_property
    def probes(self) -> list[str]:
        """The validation and test strings, each once."""
        return list(dict.fromkeys(stimulus.string for stimulus in self.validation + self.test))


@lru_cache(maxsize=8)
def draw_dataset(settings: Settings, course: Course, seed: int) -> Dataset:
    """Every cell with this seed gets the same strings, so that cells are compared in pairs."""

    def draw(name: str, size: int, exclude: Collection[str] = ()) -> list[Stimulus]:
        rng = generator(settings.seed, "dataset", course.grammar.name, seed, name)
        # Few unseen strings are likely ones; without `unique` they would fill the set.
        return draw_stimuli(course.grammar, size, rng, unique=bool(exclude), exclude=exclude)

    training = draw("training", course.checkpoints[-1])
    if not settings.disjoint:
        return Dataset(training, draw("validation", N_VALIDATION), draw("test", N_TEST))
    # Drawn together and dealt one to two, or the first set would take all the short strings.
    held_out = draw("held out", N_VALIDATION + N_TEST, {trial.string for trial in training})
    held_out.sort(key=lambda stimulus: (stimulus.grammatical, len(stimulus.string)))
    test = [stimulus for index, stimulus in enumerate(held_out) if index % 3 != 1]
    return Dataset(training, held_out[1::3], test)
