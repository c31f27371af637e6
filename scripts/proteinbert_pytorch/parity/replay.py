"""Computes one layer again from a trace, in NumPy and float64, rightly or with a known fault.

It shares no code with the port, so a fault there cannot repeat itself here.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..spec.architecture import PAD, Layer

Values = NDArray[Any]

_erf = np.frompyfunc(math.erf, 1, 1)


def erf_gelu(x: Values) -> Values:
    return x * (1 + np.asarray(_erf(x / math.sqrt(2)), np.float64)) / 2


def _unchanged(x: Values) -> Values:
    return x


@dataclass(frozen=True)
class Variant:
    """The defaults are the original's."""

    arrays: Mapping[str, Values] = field(default_factory=dict)  # in place of the layer's own
    gelu: Callable[[Values], Values] = erf_gelu
    epsilon: float = 1e-3
    mask_input: bool = False  # of a convolution, or attention's scores
    mask_output: bool = False
    softmax_axis: int = 1  # of (heads, positions)
    interleave_heads: bool = False
    round_input: Callable[[Values], Values] = _unchanged
    round_result: Callable[[Values], Values] = _unchanged


def replay(
    layer: Layer,
    record: Mapping[str, Values],
    arrays: Mapping[str, Values],
    dilation: int,
    variant: Variant,
) -> Values:
    """`record` is one protein's tokens and layer outputs, and `arrays` the layer's weights."""
    w = {name: array.astype(np.float64) for name, array in {**arrays, **variant.arrays}.items()}
    x, is_real = _input(layer, record), (record["tokens"] != PAD)[:, None]
    if layer.kind == "embedding":
        y = w["embeddings"][record["tokens"]]
    elif layer.kind == "norm":
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = np.mean(centred**2, axis=-1, keepdims=True)
        y = centred / np.sqrt(variance + variant.epsilon) * w["gamma"] + w["beta"]
    elif layer.kind == "attention":
        y = _attend(_before(layer, record, "global"), x, is_real, w, variant)
    else:
        x = variant.round_input(x * is_real if variant.mask_input else x)
        step = dilation if layer.name.startswith("wide") else 1
        linear = _convolve(x, w["kernel"], step) if layer.kind == "conv" else x @ w["kernel"]
        activate = _OUTPUT_ACTIVATIONS.get(layer.name, variant.gelu)
        y = activate(variant.round_result(linear + w["bias"]))
    return np.asarray(y * is_real if variant.mask_output else y)


def _input(layer: Layer, record: Mapping[str, Values]) -> Values:
    stem, _, block = layer.name.partition("-block")

    def here(*stems: str) -> Values:
        return np.asarray(sum(record[f"{name}-block{block}"] for name in stems))

    match stem:
        case "embedding-seq-input" | "dense-global-input":
            return np.zeros(layer.input_width)  # traces are made without annotations
        case "global-to-seq-dense" | "global-dense1" | "output-annotations":
            return _before(layer, record, "global")
        case "narrow-conv" | "wide-conv" | "output-seq":
            return _before(layer, record, "seq")
        case "seq-merge1-norm":
            branches = here("global-to-seq-dense", "narrow-conv", "wide-conv")
            return _before(layer, record, "seq") + branches
        case "seq-dense":
            return here("seq-merge1-norm")
        case "seq-merge2-norm":
            return here("seq-merge1-norm", "seq-dense")
        case "global-attention":
            return here("seq-merge2-norm")
        case "global-merge1-norm":
            return _before(layer, record, "global") + here("global-dense1", "global-attention")
        case "global-dense2":
            return here("global-merge1-norm")
        case _:
            return here("global-merge1-norm", "global-dense2")


def _before(layer: Layer, record: Mapping[str, Values], track: str) -> Values:
    """What the previous block left on the seq or the global track."""
    outputs = [record["embedding-seq-input" if track == "seq" else "dense-global-input"]]
    while (name := f"{track}-merge2-norm-block{len(outputs)}") in record:
        outputs.append(record[name])
    return outputs[int(layer.name.partition("-block")[2] or 0) - 1]


def _convolve(x: Values, kernel: Values, step: int) -> Values:
    span = (len(kernel) - 1) * step
    padded = np.pad(x, [(span // 2, span - span // 2), (0, 0)])
    return np.asarray(sum(padded[i * step :][: len(x)] @ tap for i, tap in enumerate(kernel)))


def _attend(
    glob: Values, seq: Values, is_real: Values, w: Mapping[str, Values], variant: Variant
) -> Values:
    query, keys = np.tanh(glob @ w["Wq"]), np.tanh(seq @ w["Wk"])
    scores = np.einsum("hk,hlk->hl", query, keys) / math.sqrt(query.shape[-1])
    if variant.mask_input:
        scores = np.where(is_real.T, scores, -np.inf)
    weights = _softmax(scores, variant.softmax_axis)
    heads = np.einsum("hl,hlv->hv", weights, variant.gelu(seq @ w["Wv"]))
    return np.ravel(heads.T if variant.interleave_heads else heads)


def _softmax(x: Values, axis: int = -1) -> Values:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))


_OUTPUT_ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "output-seq": _softmax,
    "output-annotations": lambda x: (1 + np.tanh(x / 2)) / 2,
}
