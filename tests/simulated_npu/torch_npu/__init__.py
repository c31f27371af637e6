"""Stands in for torch_npu: an `npu` device whose values live on the CPU, with Ascend's traps.

- It rejects float64, and operands that were left on the CPU.
- `gelu` is the tanh form, whatever is asked for.
- Convolutions round their operands until HF32 is switched off, and fail until the compiler is.
- A first-generation chip rounds every product's operands, and a 310P refuses a wide convolution.

It counts the copies to and from the host, and the waits: those copies that follow some work.

Registration cannot be undone, so only subprocesses import this.
"""

import atexit
import json
import os
import types
from collections import Counter
from pathlib import Path

import torch
from torch import library
from torch.utils import _pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
operators, convolution_shapes = set(), set()
traffic = Counter(waits=0, uploads=0, downloads=0, downloaded_bytes=0)
_PRODUCTS = (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.convolution.default)
_queue = types.SimpleNamespace(has_work=False)

npu = types.ModuleType("torch.npu")
npu.conv = types.SimpleNamespace(allow_hf32=True)
npu.matmul = types.SimpleNamespace(allow_hf32=False)
npu.config = types.SimpleNamespace(allow_internal_format=True)
npu.jit_compile = True
npu.set_compile_mode = lambda jit_compile: setattr(npu, "jit_compile", jit_compile)
npu.device_count = lambda: 1
npu.current_device = lambda: 0
npu.get_device_name = lambda index=None: os.environ.get("SIMULATED_CHIP", "Ascend910B3")
npu.is_bf16_supported = lambda: npu.get_device_name() == "Ascend910B3"
npu.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
npu.is_available = npu.is_initialized = lambda: True
npu.get_rng_state = lambda index: torch.get_rng_state()  # its values are drawn on the CPU
npu.set_rng_state = npu.manual_seed = lambda *_: None
npu._is_in_bad_fork = lambda: False
npu.set_device = npu.manual_seed_all = npu.empty_cache = npu.synchronize = lambda *_: None
_setup_privateuseone_for_python_backend("npu", npu)


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("an NPU has no float64")
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device="npu:0", **layout
        )
        tensor.on_host = values
        return tensor

    # These two make Module.to swap parameters whole; assigning .data would keep the old values.
    def __tensor_flatten__(self):
        return ["on_host"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return NpuTensor(parts["on_host"])

    @classmethod
    def __torch_dispatch__(cls, operator, _, args=(), kwargs=None):
        return _compute(operator, *args, **(kwargs or {}))


def _host(value):
    return value.on_host if isinstance(value, NpuTensor) else value


def _compute(operator, /, *args, **kwargs):
    operators.add(operator.name().removeprefix("aten::"))
    if operator not in (aten.copy_.default, aten._to_copy.default):
        for operand in _pytree.tree_leaves((args, kwargs)):
            if type(operand) in (torch.Tensor, torch.nn.Parameter) and operand.dim():
                raise RuntimeError(f"{operator} was given a tensor on {operand.device}")
    host_args, host_kwargs = _pytree.tree_map(_host, (list(args), dict(kwargs)))
    _misbehave(operator, host_args, host_kwargs)
    destination = kwargs.get("device")
    _count(operator, args, destination)
    if destination is not None:
        host_kwargs["device"] = "cpu"
    result = operator(*host_args, **host_kwargs)
    if operator is aten.copy_.default:
        return args[0]
    if result is None or (destination is not None and torch.device(destination).type == "cpu"):
        return result
    wrapped = _pytree.tree_map_only(torch.Tensor, NpuTensor, result)
    return return_and_correct_aliasing(operator, args, kwargs, wrapped)


def _count(operator, args, destination):
    leaves = destination is not None and torch.device(destination).type == "cpu"
    if operator is aten.copy_.default:
        _count_copy(args[1], isinstance(args[0], NpuTensor))
    elif operator is aten._local_scalar_dense.default or leaves:
        _count_copy(args[0], False)
    elif not operator.is_view and "empty" not in operator.name():
        _queue.has_work = True


def _count_copy(source, to_device):
    if isinstance(source, NpuTensor) != to_device:
        traffic.update(waits=int(_queue.has_work), uploads=to_device, downloads=not to_device)
        traffic.update(downloaded_bytes=0 if to_device else _host(source).nbytes)
        _queue.has_work = False


def npu_gelu(x, approximate="none"):
    """Whether the real one is exact is not known, so SIMULATED_NPU_GELU chooses."""
    traffic.update(npu_gelu=1)
    if os.environ.get("SIMULATED_NPU_GELU") == "exact":
        return x * 0.5 * (1 + torch.erf(x / 2**0.5))
    return torch.nn.functional.gelu(x)


def _misbehave(operator, args, kwargs):
    chip = npu.get_device_name()
    if operator in _PRODUCTS and chip in ("Ascend910A", "Ascend310P3"):
        args[:] = [x.half().float() if isinstance(x, torch.Tensor) else x for x in args]
    if operator in (aten.gelu.default, aten.gelu_backward.default):
        kwargs["approximate"] = "tanh"
    if operator is aten.convolution.default:
        convolution_shapes.add(tuple(args[0].shape))
        if npu.jit_compile or npu.config.allow_internal_format:
            raise RuntimeError("this convolution would be compiled for its shape")
        if chip == "Ascend310P3" and args[0].shape[-1] > 4096:
            raise RuntimeError("a convolution's width must be at most 4096")
        if npu.conv.allow_hf32:
            args[:2] = [operand.half().float() for operand in args[:2]]
        if len(args[0]) > int(os.environ.get("SIMULATED_MOST_ROWS", "9999")):
            raise RuntimeError("NPU out of memory. Tried to allocate 2.00 GiB")


def _copy_from(source, target, non_blocking=False):
    _count_copy(source, isinstance(target, NpuTensor))
    _host(target).copy_(_host(source))
    return target


_kernels = library.Library("aten", "IMPL")
_kernels.impl("_copy_from", _copy_from, "PrivateUse1")
for _factory in (aten.empty.memory_format, aten.empty_strided.default):
    _kernels.impl(_factory, lambda *a, _op=_factory, **k: _compute(_op, *a, **k), "PrivateUse1")


@atexit.register
def _report():
    if path := os.environ.get("SIMULATED_REPORT"):
        with Path(path).open("a") as file:
            found = {"operators": sorted(operators), "shapes": sorted(convolution_shapes)}
            print(json.dumps(found | traffic), file=file)
