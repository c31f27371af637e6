"""All that differs between an Ascend NPU, a CUDA GPU and a CPU."""

import contextlib
import functools
import importlib
import importlib.util
import logging
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..errors import ProteinBertError, warn
from ..model import EXACT_GELU, erf_gelu, full_fp32
from .host import has_cards, has_nvidia_cards, local_rank

log = logging.getLogger(__name__)

_REDUCED_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_BACKENDS = {"npu": "hccl", "cuda": "nccl", "cpu": "gloo"}
_held_for_good = contextlib.ExitStack()
_FIRST_GENERATION = re.compile(r"Ascend(910(A|B|Pro[AB]|PremiumA)|310P.*)")


def select_device(choice: str = "auto", *, announce: bool = False) -> torch.device:
    """The device for auto, npu, cuda or cpu[:N]. Under torchrun, N defaults to the local rank."""
    match = re.fullmatch(r"(auto|npu|cuda|cpu)(?::(\d+))?", choice)
    if not match:
        raise ProteinBertError(f"device must be auto, npu, cuda or cpu[:N], not {choice!r}")
    kind = _best_device_type() if match[1] == "auto" else match[1]
    device = torch.device("cpu") if kind == "cpu" else _open(kind, match[2])
    if announce:
        log.info("device: %s", device)
    return device


def check_precision(precision: str, device: torch.device) -> None:
    if precision != "fp32" and precision not in _REDUCED_DTYPES:
        raise ProteinBertError(f"precision must be fp32, bf16 or fp16, not {precision!r}")
    if precision != "fp32" and not has_precision(precision, device):
        if device.type != "cpu":
            raise ProteinBertError(f"{device} has no {precision}: use fp32")
        warn(f"this CPU only emulates {precision}, which is slower than fp32")
    if computed_precision(precision, device) != precision:
        warn(
            f"{device_name(device)} cannot compute products in fp32, so its results are those of "
            "fp16, and are marked so. For the original's answers, use --device cpu or a newer chip"
        )


def computed_precision(precision: str, device: torch.device) -> str:
    """Name what asking for `precision` really gives. The first Ascend chips multiply in fp16."""
    is_old = device.type == "npu" and _FIRST_GENERATION.fullmatch(device_name(device))
    return "fp16" if is_old else precision


@contextlib.contextmanager
def computing_in(precision: str, device: torch.device) -> Iterator[None]:
    """Compute in that precision, whatever autocast or TF32 setting the caller has."""
    with full_fp32(device.type), contextlib.ExitStack() as stack:
        if precision != "fp32":
            stack.enter_context(torch.autocast(device.type, dtype=_REDUCED_DTYPES[precision]))
        elif torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        yield


def make_fp32_exact(device_type: str) -> None:
    """Switch TF32 and HF32 off for the rest of the process, which covers your own backward pass."""
    _held_for_good.enter_context(full_fp32(device_type))


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from that seed inside the block, and leave the caller's random state as it was."""
    cards = [] if device.type == "cpu" else [device.index]
    with torch.random.fork_rng(cards, device_type=device.type if cards else "cuda"):
        torch.default_generator.manual_seed(seed)
        if cards:
            _backend(device.type).manual_seed(seed)
        yield


def default_token_budget(device: torch.device) -> int:
    """Positions a batch. A CPU is fastest while a batch stays in its cache."""
    return 8192 if device.type == "cpu" else 65536


def window_bytes(device: torch.device) -> int:
    """How many results to hold before they are written. A card needs enough to fill its batches."""
    return (32 if device.type == "cpu" else 512) << 20


def use_on_this_thread(device: torch.device) -> None:
    """Each thread has a current card of its own, which starts as the first."""
    if device.type != "cpu":
        _backend(device.type).set_device(device.index)


def wants_few_shapes(device: torch.device) -> bool:
    """An NPU prepares each operator anew for each shape."""
    return device.type == "npu"


def free_cached_memory(device: torch.device) -> None:
    if device.type != "cpu":
        _backend(device.type).empty_cache()


def adam_options(device: torch.device) -> dict[str, Any]:
    """torch_npu 2.5.1 has no fused Adam. Left alone, it takes foreach on the chips that have it."""
    return {"fused": True} if device.type in ("cpu", "cuda") else {}


def distributed_backend(device: torch.device) -> str:
    return _BACKENDS[device.type]


def device_name(device: torch.device) -> str:
    return "CPU" if device.type == "cpu" else _backend(device.type).get_device_name(device.index)


def has_precision(precision: str, device: torch.device) -> bool:
    if device.type == "cpu":
        # oneDNN says yes to bf16 on any CPU with AVX-512, even where it only emulates it.
        is_x86_bf16 = (platform.machine(), precision) == ("x86_64", "bf16")
        if is_x86_bf16 and not torch.cpu._is_avx512_bf16_supported():
            return False
        return bool(getattr(torch.ops.mkldnn, f"_is_mkldnn_{precision}_supported")())
    if precision == "fp16":
        return True
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(_backend(device.type).is_bf16_supported())


def _backend(kind: str) -> Any:
    return getattr(torch, kind)


def _best_device_type() -> str:
    if has_cards():
        return "npu"  # so that a broken Ascend stack is reported, not passed over
    if "torch_npu" in sys.modules or importlib.util.find_spec("torch_npu"):
        try:
            _import_torch_npu()
            if _backend("npu").device_count():
                return "npu"
        except ProteinBertError:
            warn("torch_npu does not load, and this machine shows no Ascend card")
    if torch.cuda.is_available():
        return "cuda"
    if has_nvidia_cards() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        why = f"its driver does not run CUDA {torch.version.cuda}, or the card is hidden"
        warn(
            f"this machine has an NVIDIA card, but torch {torch.__version__} cannot use it: "
            f"{why if torch.version.cuda else 'it is a build without CUDA'}. Going on with the "
            "CPU. Run `bash setup.sh` again, or pass --device cpu to choose that"
        )
    return "cpu"


def _open(kind: str, number: str | None) -> torch.device:
    if number is not None and local_rank() is not None:
        raise ProteinBertError(f"under torchrun, pass --device {kind}: each process takes its own")
    index = int(number or local_rank() or 0)
    if kind == "npu":
        _import_torch_npu()
    if index >= (count := _backend(kind).device_count()):
        raise ProteinBertError(
            f"{kind}:{index} is not available: torch {torch.__version__} sees {count} {kind} "
            "devices. Run `proteinbert doctor`, or use --device cpu"
        )
    _backend(kind).set_device(index)
    if kind == "npu":
        _try_npu_gelu(torch.device(kind, index))
    return torch.device(kind, index)


@functools.cache
def _try_npu_gelu(device: torch.device) -> None:
    """Take torch_npu's one kernel in place of the formula's five, if here they give the same."""

    def value_and_slope(gelu: Callable[[Tensor], Tensor]) -> Tensor:
        x = torch.linspace(-8, 8, 4001).to(device).requires_grad_()
        y = gelu(x)
        return torch.stack([y.detach(), *torch.autograd.grad(y.sum(), x)]).cpu()

    # Any failure only means that the formula stays.
    with contextlib.suppress(Exception), torch.enable_grad(), computing_in("fp32", device):
        kernel = functools.partial(sys.modules["torch_npu"].npu_gelu, approximate="none")
        if torch.allclose(value_and_slope(kernel), value_and_slope(erf_gelu), 1e-6, 1e-6):
            EXACT_GELU["npu"] = kernel


def _import_torch_npu() -> None:
    # On aarch64 with glibc below 2.32, torch_npu uses up the thread-local storage that these need.
    for name in ("sklearn", "pyarrow"):
        if "torch_npu" not in sys.modules and importlib.util.find_spec(name):
            importlib.import_module(name)
    try:
        importlib.import_module("torch_npu")
    except Exception as error:  # an incomplete CANN raises the bare class
        raise ProteinBertError(
            f"an NPU needs torch_npu, which does not load ({error}). Source env.sh, or run "
            "`proteinbert doctor`, or use --device cpu"
        ) from error
