"""Which device to use, and whether CTranslate2 can use it."""

import ctypes
import sys
from typing import Any

import ctranslate2
import torch

from searchfit_core.errors import SearchfitError
from searchfit_core.logs import logger

# CTranslate2's wheels load this at their first matrix product. A torch built for CUDA 13 does not bring it.
CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"


def resolve_device(device: str) -> str:
    """A device that exists. `auto` passes over MPS, on which nothing here has been tried."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    no_gpu = device.startswith("cuda") and (torch.device(device).index or 0) >= torch.cuda.device_count()
    if no_gpu or (device == "mps" and not torch.backends.mps.is_available()):
        raise SearchfitError(f"torch finds no device '{device}' here. Use --device auto or --device cpu.")
    return device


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


def torch_dtype(device: str) -> torch.dtype:
    if not device.startswith("cuda"):
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
