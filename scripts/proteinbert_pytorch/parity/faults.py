"""The known ways to get each kind of layer wrong, and the test of whether one explains an error."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..spec.architecture import Layer, ModelConfig
from .activations import ACTIVATIONS, Values, tanh_gelu
from .operations import Operation, Variant
from .replay import operation_of
from .tolerance import difference

SWAPPED_AXES = "swapped attention axes"
EPSILON = "LayerNorm epsilon"
BATCH_NORM_EPSILON = "BatchNorm epsilon"
TANH_GELU = "tanh GELU"
OTHER_ACTIVATION = "other activation"
TRANSPOSED = "transposed kernel"
FLIPPED = "flipped kernel"
FLATTEN_ORDER = "other flatten order"
MISSING_BIAS = "missing bias"
MISSING_STATISTICS = "missing moving statistics"
OTHER_PADDING = "other padding"
OTHER_DILATION = "other dilation"
OTHER_STRIDE = "other stride"
TRAINING_MODE = "training mode"
OUT_OF_ORDER = "arrays out of order"
MASKED = "masked padding"
REDUCED_CONVOLUTION = "reduced-precision convolution"
REDUCED_MATMUL = "reduced-precision matmul"
REDUCED_PRECISION = "reduced precision"

OWN_ERROR_SHARE = 0.2  # of the tolerance; a layer's rounding alone stays far below it
MOST_EXPLAINED = 6

_MANTISSAS = {7: "bf16", 10: "half precision (fp16) or TF32", 11: "HF32"}
_USUAL_EPSILONS = (1e-5, 1e-12, 1e-6, 1e-4, 1e-3, 1e-2)
_MOST_DILATION = 8
_MOST_LAST_DIGITS = 4
_ROUNDING_ONLY = 0.05  # what a fault may leave of an error if it can be replayed exactly


class Fault(NamedTuple):
    name: str
    detail: str
    variant: Variant
    most_left: float = 0.2  # it explains an error if it leaves no more than this share of it


def explain(
    faults: Iterable[Fault], again: Callable[[Variant], Values | None], found: Values
) -> tuple[str | None, str]:
    """Replay each fault with `again`, and name the first that reproduces `found`, or None."""
    if not np.isfinite(found).all():
        return None, "it makes NaN or infinity from a finite input"
    right = again(Variant())
    if right is not None and right.shape == found.shape:
        error = np.linalg.norm(found - right)
        unexplained = f"its own relative error is {difference(right, found).relative_l2:.1e}"
    else:
        error, unexplained = np.linalg.norm(found), "its output has another shape"
    best, least_left = None, 1.0
    for fault in faults:
        if best and fault.name != best.name:
            break  # only variants of the same fault can still do better
        wrong = again(fault.variant)
        if wrong is None or wrong.shape != found.shape:
            continue
        left = float(np.linalg.norm(found - wrong) / error)
        if left <= fault.most_left and left < least_left:
            best, least_left = fault, left
    if best is None:
        return None, unexplained
    return best.name, f"{best.detail}; that explains {1 - least_left**2:.1%} of its squared error"


def explain_by_rounding(kind: str, right: Values, found: Values) -> tuple[str, str] | None:
    """Recognize a layer that rounds each partial sum, in an order that no replay can guess.

    Its values all fit a short mantissa, and lie within a few last digits of the replayed ones.
    """
    if right.shape != found.shape:
        return None
    error = difference(right, found).relative_l2
    for bits, like in _MANTISSAS.items():
        fits = [np.array_equal(_keep_bits(x, bits, np.rint), x) for x in (found, right)]
        if fits == [True, False] and error <= _MOST_LAST_DIGITS / 2**bits:
            detail = f"all its values have {bits} bits of mantissa, as in {like}"
            return _reduced_name(kind), f"{detail}, and its error of {error:.1e} fits that"
    return None


def faults_by_kind(right: Operation, suspect: Operation | None = None) -> Iterator[Fault]:
    """Yield the faults that can occur in a layer of any model.

    `suspect` is what the other side recorded of its layer. It only suggests what to try.
    """
    suspect = suspect or right
    if right.kind in ("layer_norm", "batch_norm"):
        yield from _norm_faults(right, suspect)
    if "activation" in right.settings:
        yield from _activation_faults(right.settings["activation"], suspect)
    if right.kind == "conv":
        yield from _window_faults(right, suspect)
    for role in ("kernel", "embeddings"):
        if role in right.weights:
            yield from _layout_faults(role, right.weights[role], suspect.weights.get(role))
    for role in ("bias", "beta"):
        detail = f"it adds no {role}, where the other side does"
        if np.any(right.weights.get(role, 0)):
            without = Variant({role: np.zeros_like(right.weights[role])})
            yield Fault(MISSING_BIAS, detail, without, _ROUNDING_ONLY)
        elif role in suspect.weights:
            yield Fault(
                MISSING_BIAS, detail, Variant({role: suspect.weights[role]}), _ROUNDING_ONLY
            )
    yield from _reduced(right)


def lies_in_original(fault: str | None, right: Operation) -> bool:
    """Tell whether the fault's name describes the original, and not the side that differs."""
    if fault == MISSING_BIAS:
        return not any(np.any(right.weights.get(role, 0)) for role in ("bias", "beta"))
    return fault == TANH_GELU and right.settings["activation"] == "gelu_tanh"


def known_faults(
    layer: Layer, weights: Mapping[str, Values], dilation: int = ModelConfig.dilation
) -> Iterator[Fault]:
    """Yield those of a ProteinBERT layer. `weights` are the whole network's, by Keras name."""
    own = arrays_of(layer.name, weights)
    if layer.kind == "attention":
        yield from _activation_faults("gelu", None)
        yield from _swapped_axes(own)
    else:
        for fault in faults_by_kind(operation_of(layer, own, dilation)):
            # Programs that read ProteinBERT's verdicts know a flip by this name.
            yield fault._replace(name=TRANSPOSED) if fault.name == FLIPPED else fault
    if layer.kind in ("conv", "attention"):
        yield Fault(MASKED, "the layer does not see PAD positions", Variant(mask_input=True))
    if layer.per_residue:
        yield Fault(MASKED, "the output is zero at PAD positions", Variant(mask_output=True))
    names = dict.fromkeys(name.partition("/")[0] for name in weights)
    yield from out_of_order(layer.name, {name: arrays_of(name, weights) for name in names})


def arrays_of(layer_name: str, weights: Mapping[str, Values]) -> dict[str, Values]:
    prefix = f"{layer_name}/"
    return {name.removeprefix(prefix): a for name, a in weights.items() if name.startswith(prefix)}


def out_of_order(layer_name: str, by_layer: Mapping[str, Mapping[str, Values]]) -> Iterator[Fault]:
    """Yield each way in which the layer could hold arrays that belong elsewhere."""
    own = by_layer[layer_name]
    shapes = {name: array.shape for name, array in own.items()}
    for other, theirs in by_layer.items():
        if other != layer_name and {name: a.shape for name, a in theirs.items()} == shapes:
            yield Fault(OUT_OF_ORDER, f"it has the arrays of {other}", Variant(theirs))
    for first, second in (("gamma", "beta"), ("moving_mean", "moving_variance")):
        if first in own and second in own:
            swapped = Variant({first: own[second], second: own[first]})
            yield Fault(OUT_OF_ORDER, f"{first} and {second} have changed places", swapped)
    for variable, array in own.items():
        for other, theirs in by_layer.items():
            for name, stranger in theirs.items():
                if stranger.shape == array.shape and stranger is not array:
                    detail = f"its {variable} is {other}/{name}"
                    yield Fault(OUT_OF_ORDER, detail, Variant({variable: stranger}))


def _norm_faults(right: Operation, suspect: Operation) -> Iterator[Fault]:
    name = EPSILON if right.kind == "layer_norm" else BATCH_NORM_EPSILON
    original = right.settings["epsilon"]
    recorded = suspect.settings.get("epsilon", original)
    where = f"where the original has {original:g}"
    if recorded != original:
        variant = Variant(epsilon=recorded)
        yield Fault(name, f"epsilon is {recorded:g}, {where}", variant, _ROUNDING_ONLY)
    elif suspect is right or "epsilon" not in suspect.settings:
        for epsilon in _USUAL_EPSILONS:
            yield Fault(name, f"epsilon is about {epsilon:g}, {where}", Variant(epsilon=epsilon))
    if "moving_mean" in right.weights:
        detail = "it normalizes by the batch's statistics, not by the moving ones"
        training = Variant(epsilon=recorded, settings={"training": True})
        yield Fault(TRAINING_MODE, detail, training, _ROUNDING_ONLY)
        zeros = np.zeros_like(right.weights["moving_mean"])
        initial = Variant({"moving_mean": zeros, "moving_variance": zeros + 1})
        detail = "its moving mean is still 0, and its moving variance 1"
        yield Fault(MISSING_STATISTICS, detail, initial, _ROUNDING_ONLY)


def _activation_faults(original: str, suspect: Operation | None) -> Iterator[Fault]:
    """Without a `suspect`, only GELU's form is in question."""
    detail = "GELU is approximated by tanh, where the other side uses erf"
    if original == "gelu":
        yield Fault(TANH_GELU, detail, Variant(gelu=tanh_gelu))
    if original == "gelu_tanh":
        yield Fault(TANH_GELU, detail, Variant(settings={"activation": "gelu"}))
    if suspect is not None:
        for name in dict.fromkeys([suspect.settings.get("activation", original), *ACTIVATIONS]):
            applied = "no activation" if name == "linear" else name
            detail = f"it applies {applied}, where the original has {original}"
            variant = Variant(settings={"activation": name})
            yield Fault(OTHER_ACTIVATION, detail, variant, _ROUNDING_ONLY)


def _window_faults(right: Operation, suspect: Operation) -> Iterator[Fault]:
    """Yield other ways to move a convolution's window, starting with the recorded one."""
    own, taps = right.settings, right.weights["kernel"].shape[:-2]

    def fault(name: str, key: str, changed: Mapping[str, Any]) -> Fault:
        detail = f"its {key} is {changed[key]}, where the original has {own.get(key, 'constant')}"
        return Fault(name, detail, Variant(settings=changed), _ROUNDING_ONLY)

    if suspect.kind == "conv":
        names = {"dilation": OTHER_DILATION, "strides": OTHER_STRIDE}
        names |= {"fill": OTHER_PADDING, "padding": OTHER_PADDING}
        recorded = {key: suspect.settings[key] for key in names if key in suspect.settings}
        if key := next((key for key in recorded if recorded[key] != own.get(key)), None):
            yield fault(names[key], key, recorded)
    for dilation in range(1, _MOST_DILATION + 1):
        yield fault(OTHER_DILATION, "dilation", {"dilation": [dilation] * len(taps)})
    spans = [(n - 1) * dilation for n, dilation in zip(taps, own["dilation"], strict=True)]
    more_before = [[span - span // 2, span // 2] for span in spans]
    for padding in ("same", "valid", "causal", more_before):
        yield fault(OTHER_PADDING, "padding", {"padding": padding})
    for fill in ("reflect", "edge", "wrap"):
        yield fault(OTHER_PADDING, "fill", {"fill": fill})


def _layout_faults(role: str, kernel: Values, recorded: Values | None) -> Iterator[Fault]:
    taps = tuple(range(kernel.ndim - 2))
    if taps:
        for axes in dict.fromkeys([taps, *((axis,) for axis in taps)]):
            flipped = Variant({role: np.flip(kernel, axes)})
            yield Fault(FLIPPED, "its taps are in reverse order", flipped, _ROUNDING_ONLY)
    layouts = {}
    if kernel.shape[-1] == kernel.shape[-2]:
        layouts["its input and output axes are swapped"] = kernel.swapaxes(-1, -2)
    if len(taps) > 1 and kernel.shape[0] == kernel.shape[1]:
        layouts["its height and width are swapped"] = kernel.swapaxes(0, 1)
    layouts["it is reshaped, where it must be transposed"] = _read_as_torch(kernel, kernel.shape)
    if recorded is not None and not np.array_equal(recorded, kernel):
        for axes in itertools.permutations(range(kernel.ndim)):
            if np.array_equal(_read_as_torch(kernel.transpose(axes), kernel.shape), recorded):
                layouts["its axes are in another order"] = recorded
    for detail, wrong in layouts.items():
        yield Fault(TRANSPOSED, detail, Variant({role: wrong}))


def _read_as_torch(values: Values, shape: tuple[int, ...]) -> Values:
    """Pour the values into PyTorch's (out, in, taps), and return that in Keras's `shape`."""
    return np.moveaxis(values.reshape(shape[-1], shape[-2], *shape[:-2]), (0, 1), (-1, -2))


def _swapped_axes(own: Mapping[str, Values]) -> Iterator[Fault]:
    for name, array in own.items():
        for axes, what in (((1, 2), "input and output"), ((0, 1), "head and input")):
            swapped = {name: array.swapaxes(*axes).reshape(array.shape)}
            yield Fault(SWAPPED_AXES, f"{name} has its {what} axes swapped", Variant(swapped))
    yield Fault(SWAPPED_AXES, "the heads are interleaved", Variant(interleave_heads=True))
    yield Fault(SWAPPED_AXES, "the softmax runs over heads", Variant(softmax_axis=0))


def _reduced_name(kind: str) -> str:
    return {"conv": REDUCED_CONVOLUTION, "dense": REDUCED_MATMUL}.get(kind, REDUCED_PRECISION)


def _reduced(right: Operation) -> Iterator[Fault]:
    name = _reduced_name(right.kind)
    for bits, like in _MANTISSAS.items():
        for rounding in (np.rint, np.trunc):
            cut = partial(_keep_bits, bits=bits, rounding=rounding)
            arrays = {role: cut(array) for role, array in right.weights.items()}
            unbiased = {role: array for role, array in arrays.items() if role != "bias"}
            for variant in (
                Variant(unbiased, round_input=cut),
                Variant(arrays, round_input=cut, round_result=cut),
                Variant(unbiased),
                Variant(arrays),
                Variant(round_input=cut),
                Variant(round_result=cut),
            ):
                # Hardware rounds at further points, which cannot all be guessed.
                yield Fault(name, f"it keeps {bits} bits of mantissa, as {like} does", variant, 0.8)


def _keep_bits(x: Values, bits: int, rounding: np.ufunc) -> Values:
    mantissa, exponent = np.frexp(x)
    return np.asarray(np.ldexp(rounding(mantissa * 2 ** (bits + 1)), exponent - bits - 1))
