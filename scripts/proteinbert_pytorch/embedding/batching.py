"""Groups sequences into batches without letting one affect another's result."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..spec.architecture import ADDED_TOKENS

_LIKE_LENGTH = 0.8  # a shorter row wastes more work than a batch of its own costs


class Batch(NamedTuple):
    seqs: list[str]
    n_tokens: int  # columns to tokenize; the model folds the rest of seq_len
    seq_len: int


def windows(seqs: Iterable[str], share: Callable[[str], float]) -> Iterator[list[str]]:
    """Consecutive runs whose shares add up to about 1."""
    window: list[str] = []
    total = 0.0
    for seq in seqs:
        window.append(seq)
        total += share(seq)
        if total >= 1:
            yield window
            window, total = [], 0
    if window:
        yield window


@dataclass(frozen=True)
class Batcher:
    token_budget: int  # positions a batch, which never has fewer than one row
    fold_positions: int  # the most that folded padding adds to a row
    few_shapes: bool = False  # waste some work, for a device that pays for each new shape

    def by_shape(self, seqs: Iterable[str], padded_length: Callable[[int], int]) -> Iterator[Batch]:
        """Group sequences of one seq_len and like lengths for inference, within the budget."""
        batch, most_rows, shortest = Batch([], 0, 0), 0, 0.0
        for length, group in itertools.groupby(sorted(seqs, key=len, reverse=True), len):
            waiting, seq_len = list(group), padded_length(length)
            n_tokens = self.n_tokens(length, seq_len)
            positions = self.row_positions(n_tokens, seq_len)
            while waiting:
                if len(batch.seqs) == most_rows or seq_len != batch.seq_len or positions < shortest:
                    if batch.seqs:
                        yield batch
                    batch, shortest = Batch([], n_tokens, seq_len), _LIKE_LENGTH * positions
                    most_rows = self._most_rows(n_tokens, seq_len)
                room = most_rows - len(batch.seqs)
                batch.seqs.extend(waiting[:room])
                del waiting[:room]
        if batch.seqs:
            yield batch

    def by_length(self, seqs: Mapping[int, str], seq_len: int) -> Iterator[tuple[list[int], int]]:
        """Yield a training step's keys, longest first, in even groups with their token counts."""
        keys = sorted(seqs, key=lambda key: -len(seqs[key]))
        start = 0
        while n_left := len(keys) - start:
            n_tokens = self.n_tokens(len(seqs[keys[start]]), seq_len)
            rows = math.ceil(n_left / math.ceil(n_left / self._most_rows(n_tokens, seq_len)))
            yield keys[start : start + rows], n_tokens
            start += rows

    def filled(self, seqs: list[str]) -> list[str]:
        """With empty sequences added, if shapes must be few, up to a power of two."""
        n_rows = 1 << (len(seqs) - 1).bit_length() if self.few_shapes else len(seqs)
        return seqs + [""] * (n_rows - len(seqs))

    def row_positions(self, n_tokens: int, seq_len: int) -> int:
        return min(n_tokens + self.fold_positions, seq_len)

    def _most_rows(self, n_tokens: int, seq_len: int) -> int:
        rows = max(1, self.token_budget // self.row_positions(n_tokens, seq_len))
        return _power_of_two_below(rows) if self.few_shapes else rows

    def n_tokens(self, n_residues: int, seq_len: int) -> int:
        """Rounded up, which wastes at most 6% on long sequences, or 50% for few shapes."""
        needed = n_residues + ADDED_TOKENS
        smallest_step, steps_per_doubling = (128, 2) if self.few_shapes else (8, 16)
        step = max(smallest_step, _power_of_two_below(needed) // steps_per_doubling)
        return min(math.ceil(needed / step) * step, seq_len)


def _power_of_two_below(n: int) -> int:
    return 1 << (n.bit_length() - 1)
