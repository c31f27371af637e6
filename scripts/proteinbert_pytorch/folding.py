"""Folded padding: the exact result of a long PAD run, from a few of its positions.

The original masks nothing, so PAD positions shape every output. But a block sees only `reach`
positions each way. After block k, all PAD positions farther than k * reach from both the sequence
and the right edge therefore hold one and the same vector, and a single stand-in can carry it.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .data.tokens import PAD
from .errors import ProteinBertError


@dataclass(frozen=True)
class Fold:
    """Position `index` stands for `count` equal positions. A count of 1 folds nothing."""

    index: int
    count: int

    @staticmethod
    def start(tokens: Tensor, seq_len: int) -> tuple[Tensor, "Fold"]:
        """Append one PAD that stands for all the padding up to `seq_len`."""
        length = tokens.shape[1]
        if seq_len < length:
            raise ProteinBertError(f"seq_len {seq_len} is less than the tokens' length, {length}")
        if seq_len == length:
            return tokens, Fold(index=0, count=1)
        return F.pad(tokens, (0, 1), value=PAD), Fold(index=length, count=seq_len - length)

    def widen(self, seq: Tensor, reach: int) -> tuple[Tensor, "Fold"]:
        """Spell out the positions that the next block will tell apart from the stand-in."""
        added = min(2 * reach, self.count - 1)
        return self._repeat(seq, added + 1), Fold(self.index + added // 2, self.count - added)

    def unfold(self, seq: Tensor) -> Tensor:
        """(batch, folded length, width) to (batch, seq_len, width)."""
        return self._repeat(seq, self.count)

    def counts(self, seq: Tensor) -> Tensor:
        """How many positions each position of `seq` stands for."""
        # At least float32: a count can be past what fp16 holds.
        dtype = torch.promote_types(seq.dtype, torch.float32)
        counts = torch.ones(seq.shape[1], dtype=dtype, device=seq.device)
        counts[self.index : self.index + 1].fill_(self.count)
        return counts

    def _repeat(self, seq: Tensor, times: int) -> Tensor:
        if times == 1:
            return seq
        copies = seq[:, self.index : self.index + 1].expand(-1, times, -1)
        return torch.cat([seq[:, : self.index], copies, seq[:, self.index + 1 :]], dim=1)
