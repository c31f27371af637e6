"""What a TensorFlow file holds, whichever form it was saved in."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError
from ..tasks import Task
from .table import Array

log = logging.getLogger(__name__)


@dataclass
class Saved:
    arrays: list[Array]  # in the order of Keras's get_weights
    names: Sequence[str] = ()  # of the arrays, if the file has them
    n_annotations: int | None = None  # only the official pretraining file states it
    # Only a pickled generator has the rest.
    pretrained: list[Array] = field(default_factory=list)  # what fine-tuning began from
    task: Task | None = None
    dilation: int | None = None
    seq_len: int | None = None
    custom: str | None = None  # the user's own function that shaped the head


def as_float32(array: NDArray[Any] | None, index: int) -> Array:
    if array is None or array.dtype.kind != "f":
        raise ProteinBertError(f"item {index} of its weights is not an array of floats")
    with np.errstate(over="ignore"):  # the resulting infinity is reported by name
        single = array.astype(np.float32, copy=False)
    if array.itemsize > single.itemsize and not np.array_equal(single, array):
        log.warning("array %d is float64, and is rounded to float32 as Keras would", index)
    return single
