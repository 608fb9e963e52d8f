"""Random generators that follow from a seed and a thing's identity."""

import hashlib
import json

import numpy as np


def generator(seed: int, *identity: str | int) -> np.random.Generator:
    """Return a generator that no other draw, process or order of work can affect."""
    # Python's own hash() differs between processes; `default` admits numpy's integers.
    digest = hashlib.sha256(json.dumps([seed, *identity], default=int).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "big"))
