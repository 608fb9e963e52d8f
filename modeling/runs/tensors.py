"""Weights and optimisers' states as named tensors, and those on disk. Nothing is pickled."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.optim import Optimizer

from experiments.common.errors import InputError
from experiments.common.files import replacing


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(
            save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
        )


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load(path.read_bytes())
    except SafetensorError:
        raise InputError(f"{path} is damaged: it is not a whole safetensors file.") from None


def optimiser_state(optimisers: Sequence[Optimizer]) -> dict[str, Tensor]:
    return {
        f"optimiser.{number}.{index}.{key}": value
        for number, optimiser in enumerate(optimisers)
        for index, state in optimiser.state_dict()["state"].items()
        for key, value in state.items()
    }


def set_optimiser_state(optimisers: Sequence[Optimizer], stored: Mapping[str, Tensor]) -> None:
    for number, optimiser in enumerate(optimisers):
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in stored.items():
            if name.startswith(f"optimiser.{number}."):
                index, key = name.split(".")[2:]
                state.setdefault(int(index), {})[key] = value.clone()
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
