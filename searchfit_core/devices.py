"""Which device to use, and the precision, threads and batches that suit it."""

import ctypes
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import ctranslate2
import torch

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger

# CTranslate2's wheels load this at their first matrix product. A torch built for CUDA 13 does not bring it.
CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"

Features = dict[str, Any]


def resolve_device(device: str) -> str:
    """A device that torch can use. `auto` passes over MPS, on which nothing here has been tried."""
    if device == "auto":
        return _best_device()
    index = (torch.device(device).index or 0) if device.startswith("cuda") else None
    no_gpu = index is not None and index >= torch.cuda.device_count()
    if no_gpu or (device == "mps" and not torch.backends.mps.is_available()):
        raise SearchfitError(f"torch finds no device '{device}' here. Use --device auto or --device cpu.")
    if index is not None and (fault := _gpu_fault(index)):
        raise SearchfitError(f"{fault} Or pass --device cpu.")
    return device


@cache
def _best_device() -> str:
    """The GPU if there is one that works. It warns once of one that does not."""
    if not torch.cuda.device_count():
        return "cpu"
    if fault := _gpu_fault(0):
        logger.warning("%s Models run on the CPU, which is slower.", fault)
        return "cpu"
    return "cuda"


def _gpu_fault(index: int) -> str | None:
    """Why this build of torch cannot use a GPU that it counts, and the way out."""
    build = f"This torch is built for CUDA {torch.version.cuda}"
    if not torch.cuda.is_available():
        return f"{build}, which the GPU's driver does not run. Update it, or install a torch for its CUDA."
    built = [int(found[1]) for arch in torch.cuda.get_arch_list() if (found := re.search(r"_(\d+)", arch))]
    major, minor = torch.cuda.get_device_capability(index)
    if built and 10 * major + minor < min(built):
        return (
            f"{build} and compute capability {min(built) / 10} or more, and the GPU has {major}.{minor}. "
            "Install a torch for an older CUDA."
        )
    return None


def ctranslate2_runs_on(device: str) -> bool:
    if not device.startswith("cuda"):
        return device == "cpu"
    try:
        ctypes.CDLL(CUBLAS)
    except OSError:
        logger.info("CTranslate2 needs %s for the GPU, so transformers runs the model instead.", CUBLAS)
        return False
    return ctranslate2.get_cuda_device_count() > 0


def ctranslate2_options(device: str) -> dict[str, Any]:
    """Placement and precision for a CTranslate2 model. T5 overflows in float16, so that is never chosen."""
    if device == "cpu":
        return {"device": "cpu", "compute_type": "int8"}
    index = torch.device(device).index or 0
    has_bfloat16 = "bfloat16" in ctranslate2.get_supported_compute_types("cuda", index)
    return {
        "device": "cuda",
        "device_index": index,
        "compute_type": "bfloat16" if has_bfloat16 else "default",
    }


def load_encoder(folder: Path, device: str) -> Any:
    """A converted encoder. On a CPU it runs a batch on each core, which beats sharing each among them."""
    cores = torch.get_num_threads()
    encoder = ctranslate2.Encoder(
        str(folder),
        inter_threads=cores if device == "cpu" else 1,
        intra_threads=1,
        **ctranslate2_options(device),
    )
    torch.set_num_threads(cores)  # CTranslate2 sets `intra_threads` in the OpenMP that it shares with torch.
    return encoder


def in_threads(
    encoder: Any, run: Callable[[Any], torch.Tensor], batches: Iterable[Any]
) -> list[torch.Tensor]:
    """`run` of each batch, keeping every one of the encoder's workers busy."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)  # Between their tasks, torch's threads would spin on the workers' cores.
    try:
        with ThreadPoolExecutor(encoder.num_encoders) as threads:
            return list(threads.map(run, batches))
    finally:
        torch.set_num_threads(cores)


def half_precision(device: str) -> torch.dtype | None:
    """The 16-bit type that the device computes in faster than in float32, if it has one."""
    if device.startswith("cuda"):
        return torch_dtype(device)
    able = torch.cpu.get_capabilities()
    return torch.bfloat16 if device == "cpu" and (able.get("avx512_bf16") or able.get("amx_bf16")) else None


def torch_dtype(device: str) -> torch.dtype:
    if not device.startswith("cuda"):
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def by_length(
    rows: torch.Tensor, lengths: torch.Tensor, tokens: int, most: int | None = None
) -> Iterator[torch.Tensor]:
    """Cut `rows`, which are longest first, into batches of about so many tokens."""
    while len(rows):
        size = min(max(1, tokens // max(1, int(lengths[rows[0]]))), most or len(rows))
        yield rows[:size]
        rows = rows[size:]


def rows_of(features: Features, rows: torch.Tensor) -> Features:
    """Those texts of a tokenised batch, without the padding that none of them needs."""
    mask = features["attention_mask"]
    used = mask[rows].bool().any(0)
    return {
        name: value[rows][:, used] if getattr(value, "shape", None) == mask.shape else value
        for name, value in features.items()
    }
