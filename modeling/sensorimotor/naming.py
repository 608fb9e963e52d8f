"""The name of a network's folder and files."""

import hashlib
import re
from pathlib import Path


def network_name(model: str, holdout: str, seed: int) -> str:
    """Fit for a file: an id's slashes go, and a digest keeps such names apart."""
    if not re.fullmatch(r"[a-z-]+", model):
        plain = re.sub(r"[^A-Za-z0-9]+", "-", Path(model).name)[:40]
        model = f"{plain}-{hashlib.sha256(model.encode()).hexdigest()[:6]}"
    return f"{model}_holdout-{holdout}_seed-{seed}"
