"""A whole network as the official list of arrays, checked against the weight table."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import ProteinBertError, bullet_list, warn
from ..spec.architecture import FIRST_AUTO_SEQ_LEN, ModelConfig
from ..spec.head import Array, Head
from .name_map import slots

log = logging.getLogger(__name__)

PUBLISHED_ORIGIN = "published"
SEEDED_ORIGIN = "seeded (untrained)"

MAX_PARAMETERS = 1_000_000_000  # 60 times the published model

_ONE_BLOCK = [slot.keras_name for slot in slots(ModelConfig(n_blocks=1))]
_ARRAYS_PER_BLOCK = sum("-block1/" in name for name in _ONE_BLOCK)


@dataclass(frozen=True, eq=False)
class Weights:
    config: ModelConfig
    arrays: Sequence[Array]  # float32, in Keras's order and layout
    origin: str  # one of the two above, or the name of the file that they came from
    head: Head | None = None
    absent: tuple[str, ...] = ()  # layers that a fine-tuned file did not keep; they hold zeros

    def __post_init__(self) -> None:
        if len(self.arrays) != (expected := len(slots(self.config))):
            raise ProteinBertError(
                f"there are {len(self.arrays)} arrays, where {self.config.n_blocks} blocks "
                f"need {expected}"
            )
        problems = []
        for index, (slot, array) in enumerate(zip(slots(self.config), self.arrays, strict=True)):
            name = f"array {index} ({slot.keras_name})"
            if array.shape != slot.shape:
                problems.append(f"{name} has shape {array.shape}, not {slot.shape}")
            elif not np.isfinite(array).all():
                problems.append(f"{name} holds NaN or infinity")
        if problems:
            raise ProteinBertError(
                f"the arrays are not those of a ProteinBERT:\n{bullet_list(problems)}"
            )
        if self.head:
            self.head.check(self.config)

    def check_whole(self, purpose: str) -> None:
        if self.absent:
            raise ProteinBertError(
                f"{purpose} needs every layer, and the file that these weights came from did not "
                f"keep {', '.join(self.absent)}"
            )

    def named(self) -> dict[str, Array]:
        """Every array under its Keras name, the head's last."""
        names = (slot.keras_name for slot in slots(self.config))
        head = {"head/kernel": self.head.kernel, "head/bias": self.head.bias} if self.head else {}
        return dict(zip(names, self.arrays, strict=True)) | head

    @cached_property
    def sha256(self) -> str:
        """The digest is of the values, so that a pickle and its conversion share it."""
        digest = hashlib.sha256()
        for array in self.named().values():
            digest.update(np.ascontiguousarray(array, dtype="<f4").data)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> str:
        """Add the dilation, which shapes the results but leaves no trace in the values."""
        return f"{self.sha256}, dilation {self.config.dilation}"

    @property
    def first_seq_len(self) -> int:
        return self.head.seq_len if self.head else FIRST_AUTO_SEQ_LEN

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.named().values())

    def announce(self) -> None:
        announce(self.origin)
        if self.origin != SEEDED_ORIGIN:
            log.info("weights: %s, SHA-256 of the values %s", self.origin, self.sha256[:12])


def announce(origin: str) -> None:
    """Warn of the seeded weights, and of any that began as them."""
    if origin == SEEDED_ORIGIN:
        warn("these weights are seeded and UNTRAINED: results mean nothing biologically")
    elif SEEDED_ORIGIN in origin:
        warn(
            "this model began from seeded, UNTRAINED weights, not the published ones: it knows "
            "nothing about proteins beyond the data that it was then trained on"
        )


def array_digest(array: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(array, dtype="<f4").data).hexdigest()


def infer_config(arrays: Sequence[Array], dilation: int) -> ModelConfig:
    """Read the sizes from the shapes. Only the dilation leaves no trace in them."""

    def shape(name: str, n_axes: int, block: int = 0) -> tuple[int, ...]:
        index = _ONE_BLOCK.index(name) + block * _ARRAYS_PER_BLOCK
        return arrays[index].shape if index < len(arrays) and arrays[index].ndim == n_axes else ()

    first, conv = shape("dense-global-input/kernel", 2), shape("narrow-conv-block1/kernel", 3)
    if not (first and conv):
        shapes = [array.shape for array in arrays[:6]]
        raise ProteinBertError(
            f"its {len(arrays)} arrays do not begin as ProteinBERT's do: {shapes}"
        )
    n_blocks = 1
    while shape("narrow-conv-block1/kernel", 3, n_blocks) == conv:
        n_blocks += 1
    # A one-block model that was tuned per residue has lost its only attention.
    n_heads, d_global, d_key = shape("global-attention-block1/Wq", 3) or (1, first[1], 1)
    config = ModelConfig(first[0], conv[1], d_global, n_blocks, n_heads, d_key, conv[0], dilation)
    if (declared := sum(math.prod(slot.shape) for slot in slots(config))) > MAX_PARAMETERS:
        raise ProteinBertError(f"its shapes imply {declared} values; the limit is {MAX_PARAMETERS}")
    return config
