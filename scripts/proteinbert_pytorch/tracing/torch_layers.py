"""Records a PyTorch module by watching the functions that it calls during one run.

Functions show what really ran, whether a module or the user's own `forward` called them. Hooks on
the modules supply the names, and the layers of no known kind.
"""

import contextlib
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ..errors import ProteinBertError, warn
from ..parity.activations import Values, identify
from ..parity.model_trace import ModelTrace
from .recorder import Recorder, leaves

_CONVOLUTION = "input weight bias stride padding dilation groups"
_STATISTICS = "running_mean running_var weight bias training momentum eps"
# The names of each function's arguments, in order.
_WEIGHTED = {
    "linear": ("dense", "input weight bias"),
    "conv1d": ("conv", _CONVOLUTION),
    "conv2d": ("conv", _CONVOLUTION),
    "conv3d": ("conv", _CONVOLUTION),
    "layer_norm": ("layer_norm", "input normalized_shape weight bias eps"),
    "batch_norm": ("batch_norm", f"input {_STATISTICS}"),
    "embedding": ("embedding", "input weight"),
}
_ACTIVATIONS = (
    *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "tanh"),
    *("sigmoid", "softplus", "softsign", "hardtanh", "hardsigmoid", "hardswish"),
    *("softmax", "log_softmax"),
)
_NORM_ROLES = {"weight": "gamma", "bias": "beta"}
_NORM_ROLES |= {"running_mean": "moving_mean", "running_var": "moving_variance"}


def record_torch(module: Any, inputs: Any) -> ModelTrace:
    if not isinstance(module, nn.Module):
        raise ProteinBertError(
            f"trace_torch takes a torch.nn.Module, not a {type(module).__name__}"
        )
    if any(isinstance(m, torch.jit.ScriptModule | nn.DataParallel) for m in module.modules()):
        raise ProteinBertError(
            "TorchScript and DataParallel hide the layers: pass the plain module"
        )
    state = dict(itertools.chain(module.named_parameters(), module.named_buffers()))
    if any(nn.parameter.is_lazy(tensor) or tensor.is_meta for tensor in state.values()):
        raise ProteinBertError("the module has no weights yet: call it once, and load them first")
    device = next((tensor.device for tensor in state.values()), torch.device("cpu"))
    dtypes = {tensor.dtype for tensor in state.values() if tensor.is_floating_point()}
    inputs = _as_tensors(inputs, device, dtypes.pop() if len(dtypes) == 1 else torch.float32)
    watcher = _Watcher(Recorder("PyTorch", _named_arrays(inputs, "input")))
    args = tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)
    args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (args, {})

    with contextlib.ExitStack() as undo:
        for name, part in module.named_modules():
            if "parametrizations" not in name.split("."):  # those only compute a weight
                undo.enter_context(
                    part.register_forward_pre_hook(watcher.opener(name), with_kwargs=True)
                )
                undo.enter_context(part.register_forward_hook(watcher.close))
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        if device.type != "cpu" and any(part.training for part in module.modules()):
            undo.enter_context(torch.random.fork_rng([device], device_type=device.type))
        undo.enter_context(torch.no_grad())
        # It runs on copies, since a run can change statistics and even weights.
        copies = {name: tensor.clone() for name, tensor in state.items()}
        with watcher:
            outputs = torch.func.functional_call(module, copies, args, dict(kwargs))
    trace = watcher.recorder.finish(_named_arrays(outputs, "output"))
    if training := [step.name for step in trace.steps if step.settings.get("training")]:
        warn(f"{training[0]} ran in training mode: call eval() first, unless you mean that")
    return trace


@dataclass
class _Call:
    """A call is one run of a module's `forward`."""

    name: str
    is_leaf: bool
    inputs: list[Values]
    first_step: int
    used: set[int] = field(default_factory=set)  # the ids of tensors that known layers took


class _Watcher(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder
        self._calls: list[_Call] = []

    def opener(self, name: str) -> Callable[..., None]:
        def open_call(module: nn.Module, args: Any, kwargs: Any) -> None:
            children = {child for child, _ in module.named_children()} - {"parametrizations"}
            n_steps = len(self.recorder.trace.steps)
            self._calls.append(_Call(name, not children, _arrays([args, kwargs]), n_steps))

        return open_call

    def close(self, module: nn.Module, _: Any, result: Any) -> None:
        """Record the module as one step, unless the functions that it called tell all."""
        call, trace, outputs = self._calls.pop(), self.recorder.trace, _arrays(result)
        inner = trace.steps[call.first_step :]
        if not outputs:
            return
        parameters = dict(module.named_parameters(recurse=not inner))
        if inner and all(id(tensor) in call.used for tensor in parameters.values()):
            parameters = {}
        if inner and call.is_leaf:
            if np.array_equal(trace.arrays[inner[-1].outputs[0]], outputs[0], equal_nan=True):
                if not parameters or any(step.is_weighted for step in inner):
                    return
            is_activation = len(call.inputs) == 1 and identify(call.inputs[0], outputs[0])
            if parameters or is_activation:
                self.recorder.forget_since(call.first_step)
            elif any(step.is_weighted for step in inner):
                return  # the next step's input shows what it did after them
        elif inner and not parameters:
            return
        weights = {role: _array(tensor) for role, tensor in parameters.items()}
        settings = {"class": type(module).__name__}
        name = call.name or type(module).__name__
        self.recorder.record(name, "other", call.inputs, outputs, settings, weights)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        function = getattr(func, "__name__", "").strip("_")
        described = _describe(function, args, kwargs) if self._calls else None
        if described is None:
            return func(*args, **kwargs)
        kind, tensors, settings, weights = described
        inputs = _arrays(tensors)  # now, since the function may work in place
        result = func(*args, **kwargs)
        call = self._calls[-1]
        call.used |= {id(tensor) for tensor in [*args, *kwargs.values()] if weights}
        name = f"{call.name}/{function}".removeprefix("/")
        if call.name and call.is_leaf and len(self.recorder.trace.steps) == call.first_step:
            name = call.name
        if inputs:
            self.recorder.record(name, kind, inputs, _arrays(result), settings, weights)
        return result


def _describe(
    function: str, args: Any, kwargs: Mapping[str, Any]
) -> tuple[str, Any, dict[str, Any], dict[str, Values]] | None:
    """Give a known function's kind, input tensors, settings and weights."""

    def named(names: str) -> dict[str, Any]:
        return dict(zip(names.split(), args, strict=False)) | dict(kwargs)

    if function in _WEIGHTED:
        kind, names = _WEIGHTED[function]
        given = named(names)
        if kind == "embedding" and given["input"].is_floating_point():
            given = named("weight input")  # as torch.embedding takes them
        return kind, given["input"], *_settings_and_weights(kind, given)
    if function in _ACTIVATIONS:
        given = named("input dim")
        is_tanh = given.get("approximate") == "tanh"
        settings: dict[str, Any] = {"activation": "gelu_tanh" if is_tanh else function}
        if "softmax" in function and given.get("dim") is not None and given["input"].dim():
            settings["channel_axis"] = given["dim"] % given["input"].dim() - given["input"].dim()
        return "activation", given["input"], settings, {}
    if function.startswith("dropout"):
        given = named("input p training")
        is_training = bool(given.get("training", given.get("train")) and given["p"])
        return "dropout", given["input"], {"rate": given["p"], "training": is_training}, {}
    if function.removeprefix("adaptive_").startswith(("max_pool", "avg_pool")):
        given = named("input size stride padding")
        plain = {
            key: value for key, value in given.items() if isinstance(value, int | tuple | list)
        }
        window = {key: np.asarray(value).tolist() for key, value in plain.items()}
        return "pool", given["input"], {"function": function, "channel_axis": 1} | window, {}
    if function in ("add", "iadd") and len(args) == 2 and all(map(_is_activations, args)):
        return "add", args, {}, {}
    if function in ("cat", "concat", "concatenate"):
        return "concatenate", named("tensors")["tensors"], {}, {}
    return None


def _settings_and_weights(
    kind: str, given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Values]]:
    """Give the weights Keras's names and layout, which every trace uses."""
    arrays = {name: _array(given[name]) for name in _NORM_ROLES if given.get(name) is not None}
    if kind == "embedding":
        return {}, {"embeddings": arrays["weight"]}
    if kind in ("layer_norm", "batch_norm"):
        settings: dict[str, Any] = {"epsilon": float(given.get("eps", 1e-5))}
        if kind == "layer_norm":
            settings["normalized_axes"] = len(given["normalized_shape"])
        else:
            settings |= {"channel_axis": 1, "training": bool(given.get("training"))}
        return settings, {_NORM_ROLES[name]: array.ravel() for name, array in arrays.items()}

    kernel = np.moveaxis(np.atleast_2d(arrays.pop("weight")), (0, 1), (-1, -2))
    weights = {"kernel": kernel, **arrays}
    if kind == "dense":
        return {}, weights

    def per_axis(value: Any) -> list[int]:
        return list(map(int, np.broadcast_to(value, kernel.ndim - 2)))

    padding = given.get("padding", 0)
    settings = {
        "padding": padding if isinstance(padding, str) else [[n, n] for n in per_axis(padding)],
        "strides": per_axis(given.get("stride", 1)),
        "dilation": per_axis(given.get("dilation", 1)),
        "groups": given.get("groups", 1),
        "channel_axis": 1 - kernel.ndim,
    }
    return settings, weights


def _is_activations(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dim() > 0


def _as_tensors(inputs: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """Copy the inputs, which a module may change in place. Arrays follow the module's device."""
    if isinstance(inputs, torch.Tensor):
        return inputs.detach().clone()
    if isinstance(inputs, Mapping):
        return {name: _as_tensors(item, device, dtype) for name, item in inputs.items()}
    if isinstance(inputs, list | tuple):
        if any(leaves(inputs, lambda item: hasattr(item, "shape"))):
            return [_as_tensors(item, device, dtype) for item in inputs]
        return _as_tensors(np.asarray(inputs), device, dtype) if inputs else []
    if not isinstance(inputs, np.ndarray) or inputs.dtype.kind not in "biuf":
        return inputs
    tensor = torch.from_numpy(inputs.copy())
    return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)


def _array(tensor: torch.Tensor) -> Values:
    on_host = tensor.detach().cpu()
    if on_host.dtype in (torch.bfloat16, torch.float16):
        on_host = on_host.float()
    return on_host.numpy().copy()


def _arrays(value: Any) -> list[Values]:
    return [_array(tensor) for _, tensor in leaves(value, torch.is_tensor)]


def _named_arrays(value: Any, stem: str) -> dict[str, Values]:
    named = leaves(value, torch.is_tensor, "" if isinstance(value, Mapping) else stem)
    return {name: _array(tensor) for name, tensor in named}
