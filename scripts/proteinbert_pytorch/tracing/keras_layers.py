"""Records a Keras model by watching each layer's `call` during one eager run."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from ..errors import ProteinBertError
from ..parity.activations import Values
from ..parity.model_trace import ModelTrace
from .recorder import Recorder, leaves

# These run inner layers in ways that no other framework shares.
_WHOLE = ("RNN", "Bidirectional", "MultiHeadAttention")
_CONVOLUTIONS = ("Conv1D", "Conv2D", "Conv3D", "DepthwiseConv1D", "DepthwiseConv2D")
_ACTIVATIONS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "Softmax": "softmax"}
_PLAIN_KINDS = {"Add": "add", "Concatenate": "concatenate"}
_ROLES = ("kernel", "bias", "embeddings", "gamma", "beta", "moving_mean", "moving_variance")


def record_keras(model: Any, inputs: Any) -> ModelTrace:
    if not isinstance(model, tf.keras.layers.Layer):
        raise ProteinBertError(f"trace_keras takes a Keras model, not a {type(model).__name__}")
    if not model.built:
        raise ProteinBertError("the model has no weights yet: call it once, and load them first")
    if not tf.executing_eagerly():
        raise ProteinBertError("trace_keras needs eager execution: call it outside any graph")
    inputs = _as_tensors(inputs)
    watcher = _Watcher(model, Recorder("Keras", _named_arrays(inputs, "input")))
    with contextlib.ExitStack() as undo:
        undo.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        tf.config.run_functions_eagerly(True)  # or a @tf.function would hide its layers
        layers = list(model._flatten_layers())
        states = [vars(layer).get("_states") for layer in layers]
        for variable in tf.nest.flatten([model.weights, states]):
            if hasattr(variable, "assign"):  # a run can change statistics and recurrent states
                undo.callback(variable.assign, variable.numpy())
        for layer in layers:
            undo.enter_context(_replaced(layer, "call", partial(watcher.call, layer, layer.call)))
        outputs = model(inputs, training=False)
    return watcher.recorder.finish(_named_arrays(outputs, "output"))


class _Watcher:
    def __init__(self, model: Any, recorder: Recorder) -> None:
        self.recorder, self._model = recorder, model
        self._path: list[str] = []
        self._is_inside_a_step = False

    def call(self, layer: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_inside_a_step:
            return original(*args, **kwargs)
        name = "/".join([*self._path, layer.name][1:]) or layer.name
        inputs = _arrays([args, {key: value for key, value in kwargs.items() if key != "mask"}])
        kind, settings = _describe(layer, inputs, kwargs)
        is_whole = any(cls.__name__ in _WHOLE for cls in type(layer).__mro__)
        if kind == "other" and not is_whole:
            return self._call_container(layer, name, inputs, partial(original, *args, **kwargs))

        weights, linear = _weights(layer, kind), []
        with contextlib.ExitStack() as undo:
            self._is_inside_a_step = True
            undo.callback(setattr, self, "_is_inside_a_step", False)
            if kind in ("dense", "conv") and (fused := layer.activation) is not None:

                def activate(x: Any) -> Any:
                    linear.append(_array(x))
                    return fused(x)

                undo.enter_context(_replaced(layer, "activation", activate))
            result = original(*args, **kwargs)
        outputs = _arrays(result)
        step = self.recorder.record(name, kind, inputs, linear or outputs, settings, weights)
        if linear and (function := _function_name(layer.activation)) != "linear":
            declared = {"activation": function}
            part = f"{step.name}/activation"
            self.recorder.record(part, "activation", linear, outputs, declared, part_of=step.name)
        return result

    def _call_container(self, layer: Any, name: str, inputs: list[Values], run: Any) -> Any:
        """Record a layer of no known kind, unless the layers inside it tell all."""
        n_steps = len(self.recorder.trace.steps)
        self._path.append(layer.name)
        try:
            result = run()
        finally:
            self._path.pop()
        weights = _weights(layer, "other")
        if _builtin_name(layer) == "TimeDistributed":
            held = [str(s.weights) for s in self.recorder.trace.steps[n_steps:] if s.weights]
            if len(set(held)) < len(held):  # Keras 3 calls the inner layer once per time step
                self.recorder.forget_since(n_steps)
        has_inner_steps = len(self.recorder.trace.steps) > n_steps
        if has_inner_steps:
            inner = layer._flatten_layers(include_self=False)
            theirs = {id(variable) for each in inner for variable in each.weights}
            own = [id(variable) not in theirs for variable in layer.weights]
            weights = dict(
                entry for entry, is_own in zip(weights.items(), own, strict=True) if is_own
            )
        if (weights or not has_inner_steps) and (outputs := _arrays(result)):
            settings = {"class": type(layer).__name__}
            self.recorder.record(name, "other", inputs, outputs, settings, weights)
        return result


def _describe(
    layer: Any, inputs: list[Values], kwargs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    builtin = _builtin_name(layer)
    if not inputs:
        return "other", {"class": builtin}
    if builtin in ("Dense", "Embedding"):
        return builtin.lower(), {}
    if builtin in _CONVOLUTIONS:
        is_first = layer.data_format == "channels_first"
        settings = {
            "padding": layer.padding,
            "strides": list(layer.strides),
            "dilation": list(layer.dilation_rate),
            "channel_axis": 1 if is_first else -1,
        }
        n_channels = inputs[0].shape[1 if is_first else -1]
        return "conv", settings | {"groups": n_channels if "Depth" in builtin else layer.groups}
    if builtin in ("BatchNormalization", "LayerNormalization"):
        rank = inputs[0].ndim
        axes = sorted(axis % rank - rank for axis in tf.nest.flatten(layer.axis))
        settings = {"epsilon": float(layer.epsilon)}
        if builtin == "LayerNormalization" and axes == list(range(-len(axes), 0)):
            return "layer_norm", settings | {"normalized_axes": len(axes)}
        if builtin == "LayerNormalization" and len(axes) == 1:
            return "layer_norm", settings | {"channel_axis": axes[0]}
        if len(axes) == 1:
            is_training = bool(kwargs.get("training")) and layer.trainable
            return "batch_norm", settings | {"channel_axis": axes[0], "training": is_training}
    if builtin == "Activation":
        return "activation", {"activation": _function_name(layer.activation)}
    if builtin in _ACTIVATIONS:
        return "activation", {"activation": _ACTIVATIONS[builtin]}
    if builtin.startswith(("Dropout", "SpatialDropout")):
        return "dropout", {"rate": float(layer.rate), "training": bool(kwargs.get("training"))}
    if "Pooling" in builtin:
        config = layer.get_config()
        window = {key: config[key] for key in ("pool_size", "strides", "padding") if key in config}
        return "pool", {"class": builtin} | window
    return _PLAIN_KINDS.get(builtin, "other"), {"class": type(layer).__name__}


def _builtin_name(layer: Any) -> str:
    """Name the Keras class whose arithmetic the layer uses, or give "" if it has its own."""
    for cls in type(layer).__mro__:
        if cls.__module__.startswith(("keras.", "tf_keras.")):
            return cls.__name__
        if "call" in vars(cls):
            break
    return ""


def _weights(layer: Any, kind: str) -> dict[str, Values]:
    if kind == "other":
        return {
            f"{index}_{variable.name.rpartition('/')[2].removesuffix(':0')}": _array(variable)
            for index, variable in enumerate(layer.weights)
        }
    variables = {role: getattr(layer, role, None) for role in _ROLES}
    if "Depthwise" in _builtin_name(layer):
        variables["kernel"] = layer.weights[0]
    weights = {role: _array(v) for role, v in variables.items() if v is not None}
    if "Depthwise" in _builtin_name(layer):  # it is a convolution with one group per channel
        weights["kernel"] = weights["kernel"].reshape(*weights["kernel"].shape[:-2], 1, -1)
    return {
        role: a if role in ("kernel", "embeddings") else a.ravel() for role, a in weights.items()
    }


def _function_name(activation: Any) -> str:
    name = activation.__name__ if inspect.isfunction(activation) else type(activation).__name__
    return "silu" if name == "swish" else name


@contextlib.contextmanager
def _replaced(layer: Any, attribute: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while. Keras would track one that is set in the usual way."""
    own = vars(layer)
    before = {attribute: own[attribute]} if attribute in own else {}
    own[attribute] = value
    try:
        yield
    finally:
        del own[attribute]
        own.update(before)


def _as_tensors(inputs: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {name: _as_tensors(item) for name, item in inputs.items()}
    if isinstance(inputs, list | tuple) and any(
        hasattr(x, "shape") for x in tf.nest.flatten(inputs)
    ):
        items = [_as_tensors(item) for item in inputs]
        return tuple(items) if isinstance(inputs, tuple) else items
    if inputs is None:
        return None
    array = np.asarray(inputs)
    return tf.constant(array.astype(tf.keras.backend.floatx()) if array.dtype == float else array)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor | tf.Variable)


def _array(tensor: Any) -> Values:
    array = np.array(tensor.numpy())
    return array.astype(np.float32) if array.dtype.name in ("bfloat16", "float16") else array


def _arrays(value: Any) -> list[Values]:
    return [_array(tensor) for _, tensor in leaves(value, _is_tensor)]


def _named_arrays(value: Any, stem: str) -> dict[str, Values]:
    named = leaves(value, _is_tensor, "" if isinstance(value, Mapping) else stem)
    return {name: _array(tensor) for name, tensor in named}
