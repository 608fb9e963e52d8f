"""What all the work on one speaker has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.tasks import TASKS
from modeling.production._networks import Stored, digest
from modeling.production._recipe import ProductionRecipe
from modeling.runs.devices import resolve_precision
from modeling.sensorimotor.learner import Learner, load_learner
from modeling.sensorimotor.trials import TrialSource

# What never met the task that is described.
NOTHING, SENSORIMOTOR, BOTH = "nothing", "sensorimotor", "both"


@dataclass(frozen=True)
class Speaker:
    network: Stored
    recipe: ProductionRecipe
    seed: int
    max_steps: int | None
    device: str
    out: Path

    @property
    def tasks(self) -> tuple[str, ...]:
        """Those that it describes."""
        return self.network.held_out or (*TASKS,)

    @property
    def conditions(self) -> tuple[str, ...]:
        return (SENSORIMOTOR, BOTH) if self.network.held_out else (NOTHING,)

    @property
    def identity(self) -> tuple[int, str, int]:
        """What its random draws follow from."""
        return self.seed, self.network.holdout, self.network.seed

    def name(self, *parts: str) -> str:
        """Of a unit of its work."""
        return "+".join([self.network.key, *parts])

    def checkpoint(self, part: str) -> Path:
        """Of a task's feedback, or of a condition's Production-RNN."""
        return self.out / "checkpoints" / f"{self.name(part)}.safetensors"

    def load(
        self, sentences: Sequence[str] = (), partner: Stored | None = None
    ) -> tuple[Learner, TrialSource]:
        """Its own network or a partner, frozen and ready for these sentences."""
        learner = load_learner((partner or self.network).folder, sentences, self.device)[0]
        precision = resolve_precision("float32" if self.recipe.float32 else "auto", self.device)
        learner.network.requires_grad_(False).precision = precision
        return learner, TrialSource(learner.recipe.stride, learner.cells, self.device)

    def labelled(self, table: pd.DataFrame, **more: str) -> pd.DataFrame:
        network, recipe = self.network, self.recipe
        who: dict[str, Any] = {
            "model": network.model.name,
            "recipe": network.recipe,
            "holdout": network.holdout,
            "seed": network.seed,
            "production": recipe.name,
            "variant": digest(network.variant, recipe.model_dump(), self.max_steps),
            **more,
        }
        complete = network.complete and self.max_steps is None
        return table.assign(**who, complete=complete)[[*who, *table.columns, "complete"]]
