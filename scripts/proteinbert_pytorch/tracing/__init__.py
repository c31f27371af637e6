"""Records any Keras or PyTorch model as it runs, for `proteinbert compare`.

Each function imports only its own framework, and only when it is called.
"""

from pathlib import Path
from typing import Any

from ..files.outputs import output_path
from ..files.paths import PathLike
from ..parity.array_files import write_arrays
from ..parity.model_trace import trace_as_arrays

__all__ = ["trace_keras", "trace_torch"]


def trace_keras(model: Any, inputs: Any, path: PathLike) -> Path:
    """Run a Keras model once, and save its inputs, weights, layers and outputs.

    Args:
        model: a Sequential, functional or subclassed model that has its weights. It is left as
            it was.
        inputs: what the model is called with: an array, or a list or dict of arrays.
        path: the npz file to write.

    Returns:
        The path of the trace.

    Example:
        trace_keras(model, images, "keras.npz")
    """
    target = output_path(path, [".npz"])
    from .keras_layers import record_keras

    write_arrays(trace_as_arrays(record_keras(model, inputs)), target)
    return target


def trace_torch(module: Any, inputs: Any, path: PathLike) -> Path:
    """Run a PyTorch module once, and save its inputs, weights, layers and outputs.

    Args:
        module: any `torch.nn.Module`, on any device. It runs in the mode that it is in, so call
            `eval()` first. It is left as it was.
        inputs: a tensor or an array, a list or tuple of arguments, or a dict of keyword arguments.
        path: the npz file to write.

    Returns:
        The path of the trace.

    Example:
        trace_torch(module.eval(), images.transpose(0, 3, 1, 2), "torch.npz")
    """
    target = output_path(path, [".npz"])
    from .torch_layers import record_torch

    write_arrays(trace_as_arrays(record_torch(module, inputs)), target)
    return target
