"""Plain numerical descriptions of sequences, which need no model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_LETTERS = "ACDEFGHIKLMNPQRSTVWY"
_N_CODES = len(_LETTERS) + 1  # the last is for any other letter
_CODE_OF_BYTE = np.full(256, len(_LETTERS), np.int32)
_CODE_OF_BYTE[list(_LETTERS.encode())] = np.arange(len(_LETTERS))
_LEAST_IDENTITY = 0.7


def consensus(seqs: Sequence[str]) -> str | None:
    """Return the commonest residue at each position, if these are aligned variants of a protein."""
    if len(set(map(len, seqs))) != 1:
        return None
    letters = np.frombuffer("".join(seqs).encode(), np.uint8).reshape(len(seqs), -1)
    counts = np.array([np.bincount(column, minlength=128) for column in letters.T])
    if counts.max(axis=1).mean() < _LEAST_IDENTITY * len(seqs):
        return None
    return counts.argmax(axis=1).astype(np.uint8).tobytes().decode()


def one_hot(seqs: Sequence[str], reference: str) -> Any:
    """One column per position and residue, minus the reference's own row, which keeps it sparse."""
    usual, rows = _codes(reference), []
    for seq in seqs:
        codes = _codes(seq)[: len(usual)]
        at = np.flatnonzero(codes != usual[: len(codes)])
        rows.append(np.stack([at * _N_CODES + codes[at], at * _N_CODES + usual[at]], 1).ravel())
    matrix = _matrix(rows, len(usual) * _N_CODES)
    matrix.data[1::2] = -1
    return matrix


def kmer_counts(seqs: Sequence[str], sizes: Sequence[int] = (1, 2, 3)) -> Any:
    """Count each word of each size in each sequence."""
    starts = np.cumsum([0, *(_N_CODES**size for size in sizes)])
    rows = []
    for codes in map(_codes, seqs):
        words = (_words(codes, size) + start for size, start in zip(sizes, starts, strict=False))
        rows.append(np.concatenate(list(words)))
    matrix = _matrix(rows, starts[-1])
    matrix.sum_duplicates()
    return matrix


def residue_windows(seqs: Sequence[str], reach: int = 3) -> Any:
    """Give each residue a row, with a one-hot code for it and for each of its neighbours."""
    width, n_codes = 2 * reach + 1, _N_CODES + 1
    padded = (np.pad(_codes(seq), reach, constant_values=_N_CODES) for seq in seqs)
    windows = np.vstack([np.lib.stride_tricks.sliding_window_view(x, width) for x in padded])
    columns = (windows + np.arange(width, dtype=np.int32) * n_codes).ravel()
    starts = np.arange(0, len(columns) + 1, width)
    return sparse.csr_matrix(
        (np.ones(len(columns)), columns, starts), (len(windows), width * n_codes)
    )


def _codes(seq: str) -> NDArray[np.int32]:
    return _CODE_OF_BYTE[np.frombuffer(seq.encode(), np.uint8)]


def _words(codes: NDArray[np.int32], size: int) -> NDArray[Any]:
    n_words = max(len(codes) - size + 1, 0)
    return np.sum([codes[i : i + n_words] * _N_CODES**i for i in range(size)], axis=0)


def _matrix(rows: Sequence[NDArray[Any]], width: int) -> Any:
    columns, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csr_matrix((np.ones(len(columns)), columns, starts), (len(rows), width))
