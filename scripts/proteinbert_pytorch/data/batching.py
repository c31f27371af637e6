"""Groups sequences into batches without letting one affect another's result."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .tokens import ADDED_TOKENS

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
    seqs: Iterable[str], padded_length: Callable[[int], int], token_budget: int, fold_positions: int
) -> Iterator[Batch]:
    """Sequences of one shape, as many as fit the budget, and never fewer than one.

    `fold_positions` is the most that folded padding adds to a row.
    """
    by_shape: dict[tuple[int, int], list[str]] = defaultdict(list)
    for seq in seqs:
        length = padded_length(len(seq))
        by_shape[min(_round_up(len(seq) + ADDED_TOKENS), length), length].append(seq)
    for (n_tokens, length), group in sorted(by_shape.items()):
        rows = max(1, token_budget // min(n_tokens + fold_positions, length))
        for start in range(0, len(group), rows):
            yield Batch(group[start : start + rows], n_tokens, length)


def by_length(
    seqs: Mapping[int, str], seq_len: int, token_budget: int, fold_positions: int
) -> Iterator[tuple[list[int], int]]:
    """The keys, longest first, in even groups within the budget; each with its token count."""
    left = sorted(seqs, key=lambda key: -len(seqs[key]))
    start = 0
    while start < len(left):
        n_tokens = min(_round_up(len(seqs[left[start]]) + ADDED_TOKENS), seq_len)
        most_rows = max(1, token_budget // min(n_tokens + fold_positions, seq_len))
        n_left = len(left) - start
        rows = math.ceil(n_left / math.ceil(n_left / most_rows))
        yield left[start : start + rows], n_tokens
        start += rows


def _round_up(n_tokens: int) -> int:
    """Few distinct shapes, for about 6% of waste at most on long sequences."""
    power_of_two = 1 << (n_tokens.bit_length() - 1)
    step = max(_SMALLEST_STEP, power_of_two // _MOST_STEPS_PER_DOUBLING)
    return -(-n_tokens // step) * step
