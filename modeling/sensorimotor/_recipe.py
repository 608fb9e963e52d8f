"""How a network is trained, as data: a built-in recipe or a TOML file like them."""

from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from experiments._errors import InputError
from experiments._files import check_format_version, read_toml
from experiments.tasks._table import TRAITS, Task

FORMAT_VERSION = 1
_BUILT_IN = {path.stem: path for path in Path(__file__).with_name("recipes").glob("*.toml")}
_Count = Annotated[int, Field(ge=1, le=1_000_000)]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stage(_Strict):
    """Without a `criterion`, it always runs for `max_epochs`."""

    rate: PositiveFloat
    embedding_rate: PositiveFloat | None = None
    muon_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat = 0
    epoch_steps: _Count
    min_epochs: _Count = 1
    max_epochs: _Count
    criterion: _Share | None = None
    decay: _Share = 1
    quarter_before: list[_Count] = []
    warmup_steps: _Count = 1
    linear_decay: _Share = 0

    @property
    def n_steps(self) -> int:
        return self.max_epochs * self.epoch_steps

    def schedule(self, step: int) -> float:
        """What the rates are multiplied by, at a step counted from 0."""
        epoch = step // self.epoch_steps
        n_quarterings = sum(epoch >= self.max_epochs - before for before in self.quarter_before)
        ramps = (
            (step + 1) / self.warmup_steps,
            (self.n_steps - step) / max(self.linear_decay * self.n_steps, 1),
        )
        return float(self.decay**epoch / 4**n_quarterings * min(1, *ramps))


class Tuning(Stage):
    after_epochs: _Count


class Recipe(_Strict):
    """Without `shares`, a batch holds one task."""

    name: str
    stride: Literal[1, 2, 3, 5]
    loss: Literal["squared", "cross-entropy"]
    units: Annotated[int, Field(ge=4, le=4_096)] = 256
    batch_size: Annotated[int, Field(ge=2, le=4_096)] = 64
    test_batches: Annotated[int, Field(ge=1, le=100)] = 5
    curve_batches: Annotated[int, Field(ge=1, le=10_000)] = 100
    full_curves: bool = False
    activity_penalty: NonNegativeFloat = 0
    clip_value: PositiveFloat | None = None
    clip_norm: PositiveFloat | None = None
    standardise: bool = False
    readout_bias: float | None = None
    float32: bool = False
    shares: dict[str, PositiveFloat] = {}
    training: Stage
    tuning: Tuning

    def share(self, task: Task) -> float:
        return prod(self.shares.get(trait, 1) for trait in task.traits)


def load_recipe(recipe: str | Path, model: str) -> Recipe:
    """The recipe, with whatever it changes for this model."""
    path = _BUILT_IN.get(str(recipe).lower(), Path(recipe))
    if not path.is_file():
        raise InputError(f"--recipe must be quick, paper or a TOML file; got {str(recipe)!r}.")
    fields: dict[str, Any] = read_toml(path)
    check_format_version(fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    try:
        for stage, changes in fields.pop("models", {}).get(model, {}).items():
            fields[stage] = fields.get(stage, {}) | changes
        # A changed copy must not pass for the built-in recipe.
        name = path.stem if path in _BUILT_IN.values() else path.name
        loaded = Recipe.model_validate(fields | {"name": name})
    except (AttributeError, TypeError):
        raise InputError(f"{path}: [models.{model}] may hold only training and tuning.") from None
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg'].lower()}" for f in error.errors())
        raise InputError(f"{path}: {'; '.join(faults)}.") from None
    if not set(loaded.shares) <= set(TRAITS):
        raise InputError(f"{path}: [shares] may name only {', '.join(TRAITS)}.")
    return loaded
