"""Where networks are trained."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from experiments._errors import InputError, check_range

MAX_WORKERS = 61 if sys.platform == "win32" else 1_024  # Windows' pools allow no more.


def resolve_device(name: str) -> str:
    """Check that the device is there. `auto` is the CPU, the only one that has been measured."""
    name = name.lower()
    if name in ("auto", "cpu"):
        return "cpu"
    if cuda := re.fullmatch(r"cuda(?::(\d{1,2}))?", name):
        present = int(cuda[1] or 0) < torch.cuda.device_count()
    elif name == "mps":
        present = torch.backends.mps.is_available()
    else:
        raise InputError(f"--device must be auto, cpu, cuda, cuda:N or mps; got {name!r}.")
    if not present:
        raise InputError(f"PyTorch finds no device {name} on this computer. Use --device cpu.")
    return name


def resolve_precision(name: str, device: str) -> str:
    """`auto` is bfloat16 only with hardware for it: emulated, it is up to 100 times slower."""
    if name in ("float32", "bfloat16"):
        return name
    if name != "auto":
        raise InputError(f"--precision must be auto, float32 or bfloat16; got {name!r}.")
    if device == "cpu":
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
    else:
        native = device.startswith("cuda") and torch.cuda.is_bf16_supported(False)
    return "bfloat16" if native else "float32"


def resolve_workers(n_workers: int | None, device: str) -> int:
    n_workers = _default_workers(device) if n_workers is None else n_workers
    check_range("--workers", n_workers, 1, MAX_WORKERS)
    return n_workers


def _default_workers(device: str) -> int:
    """A worker for each core that this process may use, or one for a GPU."""
    if device != "cpu":
        return 1
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(allowed) or os.cpu_count() or 1, MAX_WORKERS)


@contextmanager
def one_fast_thread() -> Iterator[None]:
    """Compute on one thread, so that results do not depend on the number of cores.

    Saturated networks fill up with denormal numbers, which some CPUs handle very slowly.
    """
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(n_threads)
