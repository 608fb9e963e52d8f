"""A frozen encoder reads each sentence once: the result is kept by model, revision and text."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from experiments.common.files import replacing
from modeling.language.encoder import Encoder
from modeling.language.models import Model
from modeling.runs.devices import one_fast_thread
from modeling.runs.progress import show_progress

Part = Literal["", "layers", "below"]


def encoded(
    model: Model,
    sentences: Sequence[str],
    part: Part = "",
    progress: bool = False,
    kept: Callable[[], Encoder] | None = None,
) -> list[Tensor]:
    """Each sentence's vector (width,); or its means over tokens in all "layers" (n_layers, width);
    or its states "below" the tuned layers (n_tokens, width).

    Sentences are encoded one by one, so that not even rounding depends on the others.
    A caller that keeps an encoder gives `kept`, which is called only if a sentence is new.
    """
    folder = Path(constants.HF_ASSETS_CACHE, "rulecraft", _digest(model.source), model.revision)

    def path(text: str, part: Part) -> Path:
        return folder / f"{_digest(text)}{part and '-'}{part}.safetensors"

    found = [_read(path(text, part)) for text in sentences]
    missing = [index for index, states in enumerate(found) if states is None]

    def encode() -> Iterator[None]:
        encoder = kept() if kept else Encoder(model.source, model.revision)
        for index in missing:
            parts = _encode(encoder, sentences[index], part)
            for name, states in parts.items():
                with replacing(path(sentences[index], name)) as scratch:
                    scratch.write_bytes(save({"states": states.contiguous()}))
            found[index] = parts[part]
            yield

    if missing and progress:
        show_progress(encode(), "Reading the sentences, once", 0, len(missing))
    elif missing:
        list(encode())
    return [states for states in found if states is not None]


def fetch(model: Model, sentences: Sequence[str], layers: bool, progress: bool) -> None:
    """All that workers need of an encoder, so that none repeats the work or needs a network."""
    if model.has_encoder and (model.tuned or model.blank):
        Encoder(model.source, model.revision)
    if model.has_encoder and not model.blank:
        with one_fast_thread():
            # Each pass also leaves what the later ones would find.
            encoded(model, sentences if model.tuned else [], "below", progress)
            encoded(model, sentences if layers or model.all_layers else [], "layers", progress)
            encoded(model, sentences, "", progress)


@torch.no_grad()
def _encode(encoder: Encoder, text: str, part: Part) -> dict[Part, Tensor]:
    if part == "below":
        vectors, layers, below = encoder.with_below(text)
        return {"": vectors[0], "layers": layers[0], "below": below}
    vectors, layers = encoder.with_layers([text])
    return {"": vectors[0], part: (layers if part else vectors)[0]}


def _read(path: Path) -> Tensor | None:
    with suppress(FileNotFoundError, SafetensorError):
        return load(path.read_bytes())["states"]
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
