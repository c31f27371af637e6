"""Computes a layer by its kind, in NumPy and float64, rightly or with a known fault.

It shares no code with any port, so a fault there cannot repeat itself here. Values have their
channels last, and weights have Keras's names and layout.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .activations import Values, activate, erf_gelu

WEIGHTED_KINDS = ("dense", "conv", "layer_norm", "batch_norm", "embedding")
# A layer that lacks one of these arrays acts as if it were filled with this value.
NEUTRAL_VALUES = {"bias": 0.0, "beta": 0.0, "gamma": 1.0}


class Operation(NamedTuple):
    kind: str  # one of WEIGHTED_KINDS, or activation
    settings: Mapping[str, Any]
    weights: Mapping[str, Values]


def _unchanged(x: Values) -> Values:
    return x


@dataclass(frozen=True)
class Variant:
    """A variant changes how a layer is computed. The defaults change nothing."""

    arrays: Mapping[str, Values] = field(default_factory=dict)  # in place of the layer's own
    gelu: Callable[[Values], Values] = erf_gelu
    epsilon: float | None = None
    mask_input: bool = False  # of ProteinBERT's convolution, or its attention's scores
    mask_output: bool = False
    softmax_axis: int = 1  # of ProteinBERT's (heads, positions)
    interleave_heads: bool = False
    round_input: Callable[[Values], Values] = _unchanged
    round_result: Callable[[Values], Values] = _unchanged
    settings: Mapping[str, Any] = field(default_factory=dict)  # in place of the layer's own


def compute(operation: Operation, x: Values, variant: Variant) -> Values:
    """Return the layer's output. An input that does not fit raises ValueError or IndexError."""
    settings = {**operation.settings, **variant.settings}
    weights: dict[str, Any] = {**NEUTRAL_VALUES, **operation.weights, **variant.arrays}
    if operation.kind == "embedding":
        rows = weights["embeddings"][x.astype(np.int64)]
        return variant.round_result(rows.astype(np.float64))

    x = variant.round_input(x.astype(np.float64))
    activation = settings.get("activation", "linear")
    if operation.kind == "activation":
        return variant.round_result(_activate(activation, x, variant))
    if operation.kind == "dense":
        y = x @ weights["kernel"] + weights["bias"]
    elif operation.kind == "conv":
        y = _convolve(x, weights["kernel"], settings) + weights["bias"]
    else:
        mean, variance = _statistics(operation.kind, x, weights, settings)
        epsilon = settings["epsilon"] if variant.epsilon is None else variant.epsilon
        y = (x - mean) / np.sqrt(variance + epsilon) * weights["gamma"] + weights["beta"]
    return _activate(activation, variant.round_result(y), variant)


def _activate(name: str, x: Values, variant: Variant) -> Values:
    return variant.gelu(x) if name == "gelu" else activate(name, x)


def _statistics(
    kind: str, x: Values, weights: Mapping[str, Values], settings: Mapping[str, Any]
) -> tuple[Values, Values]:
    if kind == "layer_norm":
        return x.mean(axis=-1, keepdims=True), x.var(axis=-1, keepdims=True)
    if settings.get("training") or "moving_mean" not in weights:
        channels = x.reshape(-1, x.shape[-1])
        return channels.mean(axis=0), channels.var(axis=0)
    return weights["moving_mean"], weights["moving_variance"].astype(np.float64)


def padding_widths(
    settings: Mapping[str, Any], sizes: Sequence[int], taps: Sequence[int]
) -> list[list[int]]:
    """Return how many values a convolution adds before and after each axis of those sizes."""
    padding = settings["padding"]
    if not isinstance(padding, str):
        return [list(pair) for pair in padding]
    widths = []
    axes = zip(sizes, taps, settings["strides"], settings["dilation"], strict=True)
    for size, n_taps, stride, dilation in axes:
        span = (n_taps - 1) * dilation
        total = max(span - (size - 1) % stride, 0)
        by_name = {"valid": [0, 0], "causal": [span, 0], "same": [total // 2, total - total // 2]}
        widths.append(by_name[padding])
    return widths


def _convolve(x: Values, kernel: Values, settings: Mapping[str, Any]) -> Values:
    *taps, n_inputs, n_outputs = kernel.shape
    n_leading, groups = x.ndim - len(taps) - 1, settings.get("groups", 1)
    widths = padding_widths(settings, x.shape[n_leading:-1], taps)
    x = np.pad(x, [*[[0, 0]] * n_leading, *widths, [0, 0]], settings.get("fill", "constant"))
    steps = list(zip(settings["strides"], settings["dilation"], strict=True))
    spans = [(n - 1) * dilation + 1 for n, (_, dilation) in zip(taps, steps, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(n_leading, x.ndim - 1))  # type: ignore[call-overload]
    strided = [slice(None, None, stride) for stride, _ in steps]
    dilated = [slice(None, None, dilation) for _, dilation in steps]
    windows = windows[(..., *strided, slice(None), *dilated)]  # (..., positions, channels, taps)
    total = 0
    for tap in np.ndindex(*taps):
        seen = windows[(..., *tap)].reshape(-1, groups, n_inputs).swapaxes(0, 1)
        total = total + seen @ kernel[tap].reshape(n_inputs, groups, -1).swapaxes(0, 1)
    return np.swapaxes(total, 0, 1).reshape(*windows.shape[: x.ndim - 1], n_outputs)
