"""Groups sequences into batches without letting one affect another's result."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .tokens import ADDED_TOKENS, SeqLen, padded_length

_MOST_STEPS_PER_DOUBLING = 16
_SMALLEST_STEP = 8


class Batch(NamedTuple):
    seqs: list[str]
    n_tokens: int  # columns to tokenize; the model folds the rest of seq_len
    seq_len: int


def windows(seqs: Iterable[str], size: Callable[[str], int], limit: int) -> Iterator[list[str]]:
    """Consecutive runs whose sizes add up to about `limit`."""
    window: list[str] = []
    total = 0
    for seq in seqs:
        window.append(seq)
        total += size(seq)
        if total >= limit:
            yield window
            window, total = [], 0
    if window:
        yield window


def batches(
    seqs: Iterable[str], seq_len: SeqLen, token_budget: int, fold_positions: int
) -> Iterator[Batch]:
    """Sequences of one shape, as many as fit the budget, and never fewer than one.

    `fold_positions` is the most that folded padding adds to a row.
    """
    by_shape: dict[tuple[int, int], list[str]] = defaultdict(list)
    for seq in seqs:
        length = padded_length(len(seq), seq_len)
        by_shape[min(_round_up(len(seq) + ADDED_TOKENS), length), length].append(seq)
    for (n_tokens, length), group in sorted(by_shape.items()):
        rows = max(1, token_budget // min(n_tokens + fold_positions, length))
        for start in range(0, len(group), rows):
            yield Batch(group[start : start + rows], n_tokens, length)


def _round_up(n_tokens: int) -> int:
    """Few distinct shapes, for about 6% of waste at most on long sequences."""
    power_of_two = 1 << (n_tokens.bit_length() - 1)
    step = max(_SMALLEST_STEP, power_of_two // _MOST_STEPS_PER_DOUBLING)
    return -(-n_tokens // step) * step
