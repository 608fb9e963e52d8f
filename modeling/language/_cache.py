"""A frozen encoder reads each sentence once: the result is kept by model, revision and text."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from experiments._files import replacing
from modeling.language._encoder import Encoder
from modeling.language._models import Model
from modeling.runs._progress import show_progress


def encoded(
    model: Model, sentences: Sequence[str], below: bool = False, progress: bool = False
) -> list[Tensor]:
    """Each sentence's vector (width,) or, `below` the tuned layers, its states (n_tokens, width).

    Sentences are encoded one by one, so that not even rounding depends on the others.
    """
    folder = Path(constants.HF_ASSETS_CACHE, "rulecraft", _digest(model.source), model.revision)
    paths = [folder / f"{_digest(text)}{'-below' * below}.safetensors" for text in sentences]
    found = [_read(path) for path in paths]
    missing = [index for index, states in enumerate(found) if states is None]

    def encode() -> Iterator[None]:
        encoder = Encoder(model.source, model.revision)
        for index in missing:
            with torch.no_grad():
                text = sentences[index]
                states = encoder.below_tuned_layers(text) if below else encoder([text])[0]
            with replacing(paths[index]) as scratch:
                scratch.write_bytes(save({"states": states.contiguous()}))
            found[index] = states
            yield

    if missing and progress:
        show_progress(encode(), "Reading the instructions, once", 0, len(missing))
    elif missing:
        list(encode())
    return [states for states in found if states is not None]


def _read(path: Path) -> Tensor | None:
    with suppress(FileNotFoundError, SafetensorError):
        return load(path.read_bytes())["states"]
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
