"""oneDNN generates code for each new shape, so mixed lengths are rounded up to a few sizes."""

import math

import torch.nn.functional as F
from torch import Tensor


def rounded_up(n: int, smallest_step: int) -> int:
    step = max(smallest_step, (1 << n.bit_length()) // 64)
    return math.ceil(n / step) * step


def as_rows(seq: Tensor) -> Tensor:
    """(B, L, S) to (rows, S), with rows of zeros at the end."""
    rows = seq.flatten(0, 1)
    return F.pad(rows, (0, 0, 0, rounded_up(len(rows), 128) - len(rows)))


def as_proteins(rows: Tensor, seq: Tensor) -> Tensor:
    """Undoes `as_rows(seq)`, for rows of any width."""
    return rows[: seq.shape[0] * seq.shape[1]].unflatten(0, seq.shape[:2])
