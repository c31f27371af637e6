"""The usual activations in NumPy, and a way to tell from values which one was applied."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

_erf = np.frompyfunc(math.erf, 1, 1)
_SAMPLED_VALUES = 2048
_MOST_ERROR = 1e-5  # relative L2; float32's rounding stays well below it


def erf_gelu(x: Values) -> Values:
    return x * (1 + np.asarray(_erf(x / math.sqrt(2)), np.float64)) / 2


def tanh_gelu(x: Values) -> Values:
    return np.asarray(x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def softmax(x: Values, axis: int = -1) -> Values:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))


def _log_softmax(x: Values) -> Values:
    return np.asarray(x - np.logaddexp.reduce(x, axis=-1, keepdims=True))


def _sigmoid(x: Values) -> Values:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def _elu(x: Values, alpha: float = 1.0) -> Values:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


ACTIVATIONS: dict[str, Callable[[Values], Values]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "gelu": erf_gelu,
    "gelu_tanh": tanh_gelu,
    "gelu_sigmoid": lambda x: x * _sigmoid(1.702 * x),
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "hardtanh": lambda x: np.clip(x, -1, 1),
    "hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),  # as in Keras 2
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),  # as in PyTorch
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "softmax": softmax,
    "log_softmax": _log_softmax,
}


def activate(name: str, x: Values) -> Values:
    """Apply an activation from the table, or one with a number, such as `leaky_relu(0.2)`."""
    family, _, number = name.removesuffix(")").partition("(")
    if not number:
        return ACTIVATIONS[name](x)
    if family == "elu":
        return _elu(x, float(number))
    return np.where(x > 0, x, float(number) * x)


@np.errstate(all="ignore")
def identify(x: Values, y: Values, expected: str | None = None) -> str | None:
    """Name the activation that turns `x` into `y`. Of two that fit, `expected` comes first."""
    if x.shape != y.shape or not x.size:
        return None
    x, y = _sample(x, y)
    names = list(ACTIVATIONS)
    if (negative := x < 0).any():
        names.append(f"leaky_relu({np.median(y[negative] / x[negative]):.5g})")
        names.append(f"elu({np.median(y[negative] / np.expm1(x[negative])):.5g})")
    errors = {name: np.linalg.norm(activate(name, x) - y) for name in names}
    fitting = [name for name in names if errors[name] <= _MOST_ERROR * np.linalg.norm(y)]
    if not fitting or not y.any():
        return None
    # A family with a fitted number can only tie with its plain member, up to rounding.
    plain = [name for name in fitting if name in ACTIVATIONS]
    return expected if expected in fitting else min(plain or fitting, key=errors.__getitem__)


def _sample(x: Values, y: Values) -> tuple[Values, Values]:
    """Take a few whole rows, among them those with the extremes, where clipping shows."""
    width = x.shape[-1] if x.ndim else 1
    x, y = x.reshape(-1, width), y.reshape(-1, width)
    spread = np.linspace(0, len(x) - 1, min(len(x), _SAMPLED_VALUES // width + 1), dtype=int)
    rows = np.unique([*spread, x.argmax() // width, x.argmin() // width])
    return x[rows].astype(np.float64), y[rows].astype(np.float64)
