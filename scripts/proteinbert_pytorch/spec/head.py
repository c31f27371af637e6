"""The linear layer that fine-tuning puts on top of the network."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError
from .architecture import Layer, ModelConfig, select_layers
from .tasks import Task
from .tokens import check_seq_len

Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Head:
    task: Task
    reads: str  # all, or the one output layer that it is fed
    seq_len: int  # the length that it was trained at, where `auto` starts
    kernel: Array  # (features, outputs), as in Keras
    bias: Array
    table: str | None = None  # JSON: the columns and the wild type that it was trained on

    def layers(self, config: ModelConfig) -> list[Layer]:
        return select_layers(config, self.reads, self.task.per_residue)

    def check(self, config: ModelConfig) -> None:
        check_seq_len(int(self.seq_len))
        shape = sum(layer.width for layer in self.layers(config)), self.task.n_outputs
        if (self.kernel.shape, self.bias.shape) != (shape, shape[1:]):
            raise ProteinBertError(
                f"the head has shape {self.kernel.shape}, where a {self.task} head over "
                f"{len(self.task.classes)} classes has {shape}"
            )
        if not (np.isfinite(self.kernel).all() and np.isfinite(self.bias).all()):
            raise ProteinBertError("the head holds NaN or infinity")


def new_head(config: ModelConfig, task: Task, seq_len: int, seed: int) -> Head:
    """Glorot-uniform, as in Keras, but drawn by NumPy, so that both frameworks can start alike."""
    width = sum(layer.width for layer in select_layers(config, "all", task.per_residue))
    bound = glorot_bound((width, task.n_outputs))
    kernel = np.random.RandomState(seed).uniform(-bound, bound, (width, task.n_outputs))
    bias = np.zeros(task.n_outputs, np.float32)
    return Head(task, "all", seq_len, kernel.astype(np.float32), bias)


def glorot_bound(shape: tuple[int, ...]) -> float:
    """Keras draws a new kernel uniformly within this."""
    *taps, d_in, d_out = shape
    return math.sqrt(6 / (math.prod(taps) * (d_in + d_out)))
