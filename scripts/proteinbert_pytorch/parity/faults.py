"""The known ways to get a layer wrong."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..spec.architecture import Layer
from .replay import Values, Variant

SWAPPED_AXES = "swapped attention axes"
EPSILON = "LayerNorm epsilon"
TANH_GELU = "tanh GELU"
TRANSPOSED = "transposed kernel"
OUT_OF_ORDER = "arrays out of order"
MASKED = "masked padding"
REDUCED_CONVOLUTION = "reduced-precision convolution"
REDUCED_MATMUL = "reduced-precision matmul"

_MANTISSAS = {7: "bf16", 10: "fp16 or TF32", 11: "HF32"}


class Fault(NamedTuple):
    name: str
    detail: str
    variant: Variant
    most_left: float = 0.2  # it explains an error if it leaves no more than this share of it


def known_faults(layer: Layer, weights: Mapping[str, Values]) -> Iterator[Fault]:
    """Those that can occur in this layer. `weights` are the whole network's, by Keras name."""
    own = arrays_of(layer.name, weights)
    if layer.kind == "norm":
        for epsilon in (1e-5, 1e-12, 1e-6, 1e-4, 1e-2):
            detail = f"epsilon is about {epsilon:g}, where the original has 0.001"
            yield Fault(EPSILON, detail, Variant(epsilon=epsilon))
    if layer.kind in ("dense", "conv", "attention"):
        detail = "GELU is approximated by tanh, where the original uses erf"
        yield Fault(TANH_GELU, detail, Variant(gelu=_tanh_gelu))
    if layer.kind in ("conv", "attention"):
        yield Fault(MASKED, "the layer does not see PAD positions", Variant(mask_input=True))
    if layer.per_residue:
        yield Fault(MASKED, "the output is zero at PAD positions", Variant(mask_output=True))
    if layer.kind == "attention":
        yield from _swapped_axes(own)
    if "kernel" in own:
        yield from _transposed(own["kernel"])
        yield from _reduced(REDUCED_CONVOLUTION if layer.kind == "conv" else REDUCED_MATMUL, own)
    yield from _out_of_order(layer, own, weights)


def arrays_of(layer_name: str, weights: Mapping[str, Values]) -> dict[str, Values]:
    prefix = f"{layer_name}/"
    return {name.removeprefix(prefix): a for name, a in weights.items() if name.startswith(prefix)}


def _tanh_gelu(x: Values) -> Values:
    return np.asarray(x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def _swapped_axes(own: Mapping[str, Values]) -> Iterator[Fault]:
    for name, array in own.items():
        for axes, what in (((1, 2), "input and output"), ((0, 1), "head and input")):
            swapped = {name: array.swapaxes(*axes).reshape(array.shape)}
            yield Fault(SWAPPED_AXES, f"{name} has its {what} axes swapped", Variant(swapped))
    yield Fault(SWAPPED_AXES, "the heads are interleaved", Variant(interleave_heads=True))
    yield Fault(SWAPPED_AXES, "the softmax runs over heads", Variant(softmax_axis=0))


def _transposed(kernel: Values) -> Iterator[Fault]:
    layouts = {"it is reshaped, where it must be transposed": kernel.reshape(kernel.T.shape).T}
    if kernel.shape[-1] == kernel.shape[-2]:
        layouts = {"its input and output axes are swapped": kernel.swapaxes(-1, -2), **layouts}
    if kernel.ndim == 3:
        layouts["its taps are in reverse order"] = kernel[::-1]
    for detail, wrong in layouts.items():
        yield Fault(TRANSPOSED, detail, Variant({"kernel": wrong}))


def _reduced(name: str, own: Mapping[str, Values]) -> Iterator[Fault]:
    for bits, like in _MANTISSAS.items():
        for rounding in (np.rint, np.trunc):
            cut = partial(_keep_bits, bits=bits, rounding=rounding)
            kernel = {"kernel": cut(own["kernel"])}
            for variant in (
                Variant(kernel, round_input=cut),
                Variant(kernel | {"bias": cut(own["bias"])}, round_input=cut, round_result=cut),
                Variant(kernel),
                Variant(round_input=cut),
                Variant(round_result=cut),
            ):
                # Hardware rounds at further points, which cannot all be guessed.
                yield Fault(name, f"it keeps {bits} bits of mantissa, as {like} does", variant, 0.8)


def _keep_bits(x: Values, bits: int, rounding: np.ufunc) -> Values:
    mantissa, exponent = np.frexp(x)
    return np.asarray(np.ldexp(rounding(mantissa * 2 ** (bits + 1)), exponent - bits - 1))


def _out_of_order(
    layer: Layer, own: Mapping[str, Values], weights: Mapping[str, Values]
) -> Iterator[Fault]:
    shapes = {name: array.shape for name, array in own.items()}
    for other in dict.fromkeys(name.partition("/")[0] for name in weights):
        theirs = arrays_of(other, weights)
        if other != layer.name and {name: a.shape for name, a in theirs.items()} == shapes:
            yield Fault(OUT_OF_ORDER, f"it has the arrays of {other}", Variant(theirs))
    if layer.kind == "norm":
        swapped = {"gamma": own["beta"], "beta": own["gamma"]}
        yield Fault(OUT_OF_ORDER, "gamma and beta have changed places", Variant(swapped))
    for variable, array in own.items():
        for name, stranger in weights.items():
            if stranger.shape == array.shape and stranger is not array:
                detail = f"its {variable} is {name}"
                yield Fault(OUT_OF_ORDER, detail, Variant({variable: stranger}))
