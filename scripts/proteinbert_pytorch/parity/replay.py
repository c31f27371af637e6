"""Computes one of ProteinBERT's layers again from a trace, rightly or with a known fault.

A trace of ProteinBERT holds only outputs, so this module knows what feeds each layer.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..spec.architecture import PAD, Layer
from .activations import Values, erf_gelu, softmax
from .operations import Operation, Variant, compute

__all__ = ["Values", "Variant", "erf_gelu", "operation_of", "replay"]

_OUTPUT_ACTIVATIONS = {"output-seq": "softmax", "output-annotations": "sigmoid"}


def operation_of(layer: Layer, arrays: Mapping[str, Values], dilation: int) -> Operation:
    """Describe the layer by its kind and the original's settings."""
    if layer.kind == "norm":
        return Operation("layer_norm", {"epsilon": 1e-3}, arrays)
    settings: dict[str, Any] = {}
    if layer.kind in ("dense", "conv"):
        settings["activation"] = _OUTPUT_ACTIVATIONS.get(layer.name, "gelu")
    if layer.kind == "conv":
        step = dilation if layer.name.startswith("wide") else 1
        settings |= {"padding": "same", "strides": [1], "dilation": [step]}
    return Operation(layer.kind, settings, arrays)


def replay(
    layer: Layer,
    record: Mapping[str, Values],
    arrays: Mapping[str, Values],
    dilation: int,
    variant: Variant,
) -> Values:
    """`record` is one protein's tokens and layer outputs, and `arrays` the layer's weights."""
    is_real = (record["tokens"] != PAD)[:, None]
    x = record["tokens"] if layer.kind == "embedding" else _input(layer, record)
    if layer.kind == "attention":
        w = {name: a.astype(np.float64) for name, a in {**arrays, **variant.arrays}.items()}
        y = _attend(_before(layer, record, "global"), x, is_real, w, variant)
    else:
        x = x * is_real if variant.mask_input else x
        y = compute(operation_of(layer, arrays, dilation), x, variant)
    return np.asarray(y * is_real if variant.mask_output else y)


def _input(layer: Layer, record: Mapping[str, Values]) -> Values:
    stem, _, block = layer.name.partition("-block")

    def here(*stems: str) -> Values:
        return np.asarray(sum(record[f"{name}-block{block}"] for name in stems))

    match stem:
        case "dense-global-input":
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


def _attend(
    glob: Values, seq: Values, is_real: Values, w: Mapping[str, Values], variant: Variant
) -> Values:
    query, keys = np.tanh(glob @ w["Wq"]), np.tanh(seq @ w["Wk"])
    scores = np.einsum("hk,hlk->hl", query, keys) / math.sqrt(query.shape[-1])
    if variant.mask_input:
        scores = np.where(is_real.T, scores, -np.inf)
    weights = softmax(scores, variant.softmax_axis)
    heads = np.einsum("hl,hlv->hv", weights, variant.gelu(seq @ w["Wv"]))
    return np.ravel(heads.T if variant.interleave_heads else heads)
