"""How a speaker is trained and tested, as data."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat

from experiments.common.errors import InputError
from modeling.runs.recipes import Count, Share, Strict, read_recipe, validated

_Trials = Annotated[int, Field(ge=2, le=4_096)]
_Few = Annotated[int, Field(ge=1, le=1_000)]


class _Schedule(Strict):
    rate: PositiveFloat
    decay: Share = 1
    epoch_steps: Count
    max_epochs: Count
    batch_size: _Trials

    @property
    def n_steps(self) -> int:
        return self.max_epochs * self.epoch_steps

    def rate_at(self, step: int) -> float:
        return float(self.rate * self.decay ** (step // self.epoch_steps))


class Speaking(_Schedule):
    """Without `trials_a_sentence`, a batch holds fresh trials of one task."""

    teacher_forcing: tuple[Share, Share]
    score_padding: bool = False
    trials_a_sentence: _Few | None = None
    standardise: bool = False
    clip_norm: PositiveFloat | None = None


class Feedback(_Schedule):
    min_epochs: Count = 1
    vectors: _Few
    max_draws: Count


class ProductionRecipe(Strict):
    name: str
    trials_a_vector: _Few
    partner_trials: _Trials
    float32: bool = False
    speaking: Speaking
    feedback: Feedback


def load_production_recipe(recipe: str | Path) -> ProductionRecipe:
    path, fields = read_recipe(recipe, Path(__file__).with_name("recipes"))
    loaded = validated(ProductionRecipe, fields, path)
    feedback = loaded.feedback
    if feedback.max_draws < feedback.vectors or feedback.max_epochs < feedback.min_epochs:
        raise InputError(f"{path}: [feedback] needs max_draws ≥ vectors, max_epochs ≥ min_epochs.")
    return loaded
