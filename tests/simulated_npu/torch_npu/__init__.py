"""Stands in for torch_npu: an `npu` device whose values live on the CPU, with Ascend's traps.

- It rejects float64, and operands that were left on the CPU.
- `gelu` is the tanh form, whatever is asked for.
- Convolutions round their operands until HF32 is switched off, and fail until the compiler is.

Registration cannot be undone, so only subprocesses import this.
"""

import atexit
import json
import os
import types
from pathlib import Path

import torch
from torch import library
from torch.utils import _pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
operators, convolution_shapes = set(), set()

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
    if destination is not None:
        host_kwargs["device"] = "cpu"
    result = operator(*host_args, **host_kwargs)
    if operator is aten.copy_.default:
        return args[0]
    if result is None or (destination is not None and torch.device(destination).type == "cpu"):
        return result
    wrapped = _pytree.tree_map_only(torch.Tensor, NpuTensor, result)
    return return_and_correct_aliasing(operator, args, kwargs, wrapped)


def _misbehave(operator, args, kwargs):
    if operator in (aten.gelu.default, aten.gelu_backward.default):
        kwargs["approximate"] = "tanh"
    if operator is aten.convolution.default:
        convolution_shapes.add(tuple(args[0].shape))
        if npu.jit_compile or npu.config.allow_internal_format:
            raise RuntimeError("this convolution would be compiled for its shape")
        if npu.conv.allow_hf32:
            args[:2] = [operand.half().float() for operand in args[:2]]
        if len(args[0]) > int(os.environ.get("SIMULATED_MOST_ROWS", "9999")):
            raise RuntimeError("NPU out of memory. Tried to allocate 2.00 GiB")


def _copy_from(source, target, non_blocking=False):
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
            print(json.dumps(found), file=file)
