"""All that differs between an Ascend NPU, a CUDA GPU and a CPU."""

import contextlib
import importlib
import importlib.util
import logging
import math
import re
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .errors import ProteinBertError

log = logging.getLogger(__name__)

_REDUCED_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_ASCEND_DRIVER_NODE = Path("/dev/davinci_manager")


def exact_gelu(x: Tensor) -> Tensor:
    """GELU by erf. On Ascend, F.gelu computes the tanh form whatever it is asked for."""
    # Not x.is_cuda, which transfer_to_npu makes true on an NPU.
    return F.gelu(x) if x.device.type in ("cpu", "cuda") else erf_gelu(x)


def erf_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1.0 + torch.erf(x * math.sqrt(0.5)))


def select_device(choice: str = "auto", *, announce: bool = False) -> torch.device:
    """The device for auto, npu, cuda or cpu[:N], set so that fp32 means fp32."""
    device = _prepare(choice)
    if announce:
        log.info("device: %s", device)
    return device


def _prepare(choice: str) -> torch.device:
    if choice == "auto":
        choice = _best_device_type()
    match = re.fullmatch(r"(npu|cuda|cpu)(?::(\d+))?", choice)
    if not match:
        raise ProteinBertError(f"device must be auto, npu, cuda or cpu[:N], not {choice!r}")
    kind, index = match[1], int(match[2] or 0)
    if kind == "cpu":
        return torch.device("cpu")

    if kind == "npu":
        _import_torch_npu()
    backend = getattr(torch, kind)
    if index >= backend.device_count():
        raise ProteinBertError(
            f"{kind}:{index} is not available: torch {torch.__version__} sees "
            f"{backend.device_count()} {kind} devices. Check the driver, or use --device cpu"
        )
    if kind == "npu":
        backend.set_device(index)
        backend.conv.allow_hf32 = False
        backend.matmul.allow_hf32 = False
        # Either of these sends convolutions through a compiler, once for every shape.
        backend.set_compile_mode(jit_compile=False)
        backend.config.allow_internal_format = False
    else:
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device(kind, index)


def computing_in(precision: str, device: torch.device) -> contextlib.AbstractContextManager[object]:
    """The context in which a model on `device` computes in fp32, bf16 or fp16."""
    if precision == "fp32":
        return contextlib.nullcontext()
    if precision not in _REDUCED_DTYPES:
        raise ProteinBertError(f"precision must be fp32, bf16 or fp16, not {precision!r}")
    needs_support = precision == "bf16" and device.type != "cpu"
    if needs_support and not getattr(torch, device.type).is_bf16_supported():
        raise ProteinBertError(f"{device} has no bf16: use fp32 or fp16")
    return torch.autocast(device.type, dtype=_REDUCED_DTYPES[precision])


def default_token_budget(device: torch.device) -> int:
    """Positions a batch. A CPU is fastest while a batch stays in its cache."""
    return 4096 if device.type == "cpu" else 65536


def adam_options(device: torch.device) -> dict[str, Any]:
    """torch_npu 2.5.1 has no fused Adam, and first-generation chips have no foreach."""
    return {"fused": True} if device.type in ("cpu", "cuda") else {"foreach": False}


def _best_device_type() -> str:
    if _ASCEND_DRIVER_NODE.exists():
        return "npu"  # so that a broken Ascend stack is reported, not passed over
    if importlib.util.find_spec("torch_npu"):
        log.info("torch_npu is installed, but this machine has no Ascend driver")
    return "cuda" if torch.cuda.is_available() else "cpu"


def _import_torch_npu() -> None:
    try:
        importlib.import_module("torch_npu")
    except Exception as error:  # an incomplete CANN raises the bare class
        raise ProteinBertError(
            f"an NPU needs torch_npu, which does not load ({error}). Source CANN's set_env.sh and "
            "install the torch_npu release that matches it, or use --device cpu"
        ) from error
