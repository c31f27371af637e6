"""The original's tokenizer, and the padded length at which a sequence runs."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError, warn
from .architecture import (
    ADDED_TOKENS,
    AMINO_ACIDS,
    END,
    FIRST_AUTO_SEQ_LEN,
    OTHER,
    PAD,
    START,
    first_doubling,
)

MAX_RESIDUES = 100_000
MAX_SEQ_LEN = 131_072  # where `auto` puts MAX_RESIDUES

SeqLen = int | Literal["auto", "fit"]

_TOKEN_OF_BYTE = bytes(
    AMINO_ACIDS.index(letter) if letter in AMINO_ACIDS else OTHER for letter in map(chr, range(256))
)


def as_sequence_list(seqs: Iterable[str]) -> list[str]:
    """Refuse what would iterate into the wrong thing: a string's letters, a mapping's keys."""
    if isinstance(seqs, str | bytes):
        raise TypeError('expected a list of sequences, not one string: write ["MKV..."]')
    if isinstance(seqs, Mapping) or hasattr(seqs, "columns"):
        raise TypeError(
            f"expected a list of sequences, not a {type(seqs).__name__}: "
            "pass its values, or the column that holds the sequences"
        )
    listed = list(seqs)
    for index, seq in enumerate(listed):
        if not isinstance(seq, str):
            raise TypeError(f"sequence {index} is a {type(seq).__name__}, not a string")
    return listed


def tokenize_seqs(seqs: Iterable[str], seq_len: int) -> NDArray[np.int32]:
    """Turn sequences into tokens exactly as the original does. Nothing is cleaned.

    Args:
        seqs: a list, array or Series of upper-case sequences.
        seq_len: the length of each row, which must be 2 more than the longest sequence, or more.

    Returns:
        A (sequences, seq_len) array: START, the residues, END, and then PAD.

    Example:
        >>> pb.tokenize_seqs(["ACD"], 6).tolist()
        [[23, 0, 1, 2, 24, 25]]
    """
    seqs = as_sequence_list(seqs)
    joined, lengths = "".join(seqs), np.fromiter(map(len, seqs), np.int64, len(seqs))
    if joined != joined.upper():
        warn("lower-case letters become <OTHER>, as in the original; use str.upper() first")
    if (too_long := lengths > most_residues(seq_len)).any():
        index = too_long.argmax()
        raise ProteinBertError(f"sequence {index}: {length_problem(lengths[index], seq_len)}")
    tokens = np.full((len(seqs), seq_len), PAD, dtype=np.int32)
    residues = joined.encode("ascii", "replace").translate(_TOKEN_OF_BYTE)
    tokens[:, :1] = START
    tokens[:, 1:][np.arange(seq_len - 1) < lengths[:, None]] = np.frombuffer(residues, np.uint8)
    tokens[np.arange(len(seqs)), lengths + 1] = END
    return tokens


def check_seq_len(seq_len: object) -> SeqLen:
    """`seq_len` itself, if it is one."""
    if seq_len == "auto":
        return "auto"
    if seq_len == "fit":
        return "fit"
    if isinstance(seq_len, Integral) and ADDED_TOKENS < int(seq_len) <= MAX_SEQ_LEN:
        return int(seq_len)
    raise ProteinBertError(
        f"seq_len must be auto, fit or a whole number from {ADDED_TOKENS + 1} to {MAX_SEQ_LEN}, "
        f"not {seq_len!r}"
    )


def most_residues(seq_len: SeqLen) -> int:
    return MAX_RESIDUES if isinstance(seq_len, str) else min(seq_len - ADDED_TOKENS, MAX_RESIDUES)


def length_problem(n_residues: int, seq_len: SeqLen) -> str | None:
    """Why a sequence of this length cannot run, if it cannot."""
    if n_residues > MAX_RESIDUES:
        return f"{n_residues} residues, and the limit is {MAX_RESIDUES}"
    if not isinstance(seq_len, str) and n_residues + ADDED_TOKENS > seq_len:
        return (
            f"{n_residues} residues do not fit seq_len {seq_len} "
            f"(it needs {n_residues + ADDED_TOKENS} or more)"
        )
    return None


def padded_length(n_residues: int, seq_len: SeqLen, first: int = FIRST_AUTO_SEQ_LEN) -> int:
    """Choose the length to run at. It changes the result, so it depends on the record alone."""
    needed = n_residues + ADDED_TOKENS
    if seq_len == "fit":
        return needed
    if seq_len == "auto":
        return first_doubling(first, needed)
    return seq_len
