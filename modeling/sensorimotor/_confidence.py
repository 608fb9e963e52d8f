"""Which levels of noise and contrast call for a response in the confidence tasks."""

from dataclasses import dataclass
from itertools import product

import numpy as np

_SIZES = np.linspace(0.05, 0.2, 7)
# (n_cells,) each. A contrast is the first stimulus's strength minus the second's.
NOISE, CONTRAST = np.array([*product(np.linspace(0.15, 0.75, 20), [*-_SIZES[::-1], *_SIZES])]).T


@dataclass(frozen=True)
class ConfidenceCells:
    """Indices into NOISE and CONTRAST, for ConDM and then for ConAntiDM."""

    respond: list[list[int]]
    repress: list[list[int]]

    @classmethod
    def by_ratio(cls) -> "ConfidenceCells":
        """Without calibration: by the contrast as a multiple of the noise."""
        ratio = np.round(np.abs(CONTRAST) / NOISE, 9)
        return cls(
            *([np.flatnonzero(among).tolist()] * 2 for among in (ratio >= 0.7, ratio <= 0.5))
        )

    def cumulative(self) -> np.ndarray:
        """Cumulative probabilities (anti, respond, n_cells) of drawing each cell."""
        chosen = np.zeros((2, 2, len(NOISE)))
        for anti, respond in product(range(2), repeat=2):
            chosen[anti, respond, (self.repress, self.respond)[respond][anti]] = 1
        return np.asarray(chosen.cumsum(-1) / chosen.sum(-1, keepdims=True))
