"""Random generators and names that follow from a thing's identity."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np


def generator(seed: int, *identity: str | int) -> np.random.Generator:
    """Return a generator that no other draw, process or order of work can affect."""
    return np.random.default_rng(int.from_bytes(_hash([seed, *identity]), "big"))


def digest(*identity: object) -> str:
    """A short name that follows from what a thing holds."""
    return _hash(identity).hex()[:16]


def _hash(identity: Sequence[object]) -> bytes:
    # Python's own hash() differs between processes; `default` admits numpy's integers.
    return hashlib.sha256(json.dumps(identity, default=int).encode()).digest()
