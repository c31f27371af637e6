"""What the port and the original both offer, so that one recipe serves a pair of scripts."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from numpy.typing import NDArray

from ..data.tokens import SeqLen
from ..weights.arrays import Weights


class Side(Protocol):
    framework: str
    precision: str
    weights: Weights  # as read from the file

    def held_arrays(self) -> dict[str, NDArray[Any]]:
        """What the built model really holds, by Keras name and in Keras's layout."""

    def tokens(self, seq: str, seq_len: int) -> NDArray[Any]:
        """(seq_len,)."""

    def layer_outputs(self, seq: str, seq_len: int, names: list[str]) -> dict[str, NDArray[Any]]:
        """(width,) or (seq_len, width) for each name."""

    def heads(self, seq: str, seq_len: int) -> NDArray[Any]:
        """Attention weights: (blocks, heads, seq_len)."""

    def embed_all(
        self, seqs: Iterable[str], seq_len: SeqLen, per_residue: bool
    ) -> Iterator[NDArray[Any]]:
        """All hidden layers: (width,) or (residues, width) for each sequence."""
