"""A whole network as the official list of arrays, checked against the weight table."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..architecture import ModelConfig
from ..data.tokens import FIRST_AUTO_SEQ_LEN
from ..errors import ProteinBertError, bullet_list
from .head import Head
from .table import Array, slots

log = logging.getLogger(__name__)

PUBLISHED_ORIGIN = "published"
SEEDED_ORIGIN = "seeded (untrained)"

_ONE_BLOCK = [slot.keras_name for slot in slots(ModelConfig(n_blocks=1))]
_ARRAYS_PER_BLOCK = sum("-block1/" in name for name in _ONE_BLOCK)
_ARRAYS_OUTSIDE_BLOCKS = len(_ONE_BLOCK) - _ARRAYS_PER_BLOCK


@dataclass(frozen=True, eq=False)
class Weights:
    config: ModelConfig
    arrays: Sequence[Array]  # float32, in Keras's order and layout
    origin: str  # one of the two above, or the name of the file that they came from
    head: Head | None = None

    def __post_init__(self) -> None:
        problems = []
        for index, (slot, array) in enumerate(zip(slots(self.config), self.arrays, strict=True)):
            name = f"array {index} ({slot.keras_name})"
            if array.shape != slot.shape:
                problems.append(f"{name} has shape {array.shape}, not {slot.shape}")
            elif not np.isfinite(array).all():
                problems.append(f"{name} holds NaN or infinity")
        if problems:
            raise ProteinBertError(
                f"the arrays are not those of a pretrained ProteinBERT:\n{bullet_list(problems)}"
            )
        if self.head:
            self.head.check(self.config)

    def named(self) -> dict[str, Array]:
        """Every array under its Keras name, the head's last."""
        names = (slot.keras_name for slot in slots(self.config))
        head = {"head/kernel": self.head.kernel, "head/bias": self.head.bias} if self.head else {}
        return dict(zip(names, self.arrays, strict=True)) | head

    @cached_property
    def sha256(self) -> str:
        """Of the values, so that a pickle and its conversion share it."""
        digest = hashlib.sha256()
        for array in self.named().values():
            digest.update(np.ascontiguousarray(array, dtype="<f4").data)
        return digest.hexdigest()

    @property
    def first_seq_len(self) -> int:
        return self.head.seq_len if self.head else FIRST_AUTO_SEQ_LEN

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.named().values())

    def announce(self) -> None:
        """Say which weights are in use, and warn if they are untrained."""
        if self.origin == SEEDED_ORIGIN:
            log.warning("these weights are seeded and UNTRAINED: results mean nothing biologically")
        else:
            log.info("weights: %s, SHA-256 of the values %s", self.origin, self.sha256[:12])


def array_digest(array: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(array, dtype="<f4").data).hexdigest()


def infer_config(n_annotations: int, arrays: Sequence[Array], dilation: int) -> ModelConfig:
    """The sizes, from the shapes. Only the dilation leaves no trace in them."""
    n_blocks, left_over = divmod(len(arrays) - _ARRAYS_OUTSIDE_BLOCKS, _ARRAYS_PER_BLOCK)
    if n_blocks < 1 or left_over:
        raise ProteinBertError(
            f"there are {len(arrays)} arrays, but a pretrained ProteinBERT has "
            f"{_ARRAYS_OUTSIDE_BLOCKS} and {_ARRAYS_PER_BLOCK} a block (145 for 6 blocks)"
        )

    def three_axes(name: str) -> tuple[int, ...]:
        index = _ONE_BLOCK.index(name)
        shape = arrays[index].shape
        if len(shape) != 3:
            raise ProteinBertError(f"array {index} ({name}) has shape {shape}, not three axes")
        return shape

    kernel_size, d_seq, _ = three_axes("narrow-conv-block1/kernel")
    n_heads, d_global, d_key = three_axes("global-attention-block1/Wq")
    return ModelConfig(
        n_annotations, d_seq, d_global, n_blocks, n_heads, d_key, kernel_size, dilation
    )
