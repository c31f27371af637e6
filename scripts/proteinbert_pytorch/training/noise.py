"""The original's corruption of a protein for pretraining. Imports no framework."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..spec.architecture import ADDED_TOKENS, TOKEN_NOISE, VOCAB_SIZE
from ..spec.tokens import tokenize_seqs

HIDE_ALL_ANNOTATIONS, DROP_ANNOTATION, ADD_ANNOTATION = 0.5, 0.25, 1e-4


class Noised(NamedTuple):
    tokens: NDArray[Any]
    annotations: NDArray[Any]
    true_tokens: NDArray[Any]
    true_annotations: NDArray[Any]


def add_noise(
    seq: str, annotations: NDArray[np.bool_], seq_len: int, random: np.random.RandomState
) -> Noised:
    """A protein that is too long is cropped at random, and may lose its START or END."""
    whole = tokenize_seqs([seq], max(seq_len, len(seq) + ADDED_TOKENS))[0]
    start = random.randint(len(whole) - seq_len + 1)
    truth = whole[start : start + seq_len]
    replaced = random.random_sample(seq_len) < TOKEN_NOISE
    tokens = np.where(replaced, random.randint(VOCAB_SIZE, size=seq_len), truth)
    chances = np.where(annotations, 1 - DROP_ANNOTATION, ADD_ANNOTATION)
    shown = random.random_sample(len(annotations)) < chances
    return Noised(
        tokens, shown & (random.random_sample() >= HIDE_ALL_ANNOTATIONS), truth, annotations
    )


def choose_seq_len(n_residues: int, seq_lens: Sequence[int], random: np.random.RandomState) -> int:
    """The nearer a length is to the protein's, by ratio, the likelier it is."""
    ratios = (n_residues + ADDED_TOKENS) / np.array(seq_lens)
    distances = np.maximum(ratios, 1 / ratios)
    odds = np.exp(distances.min() - distances)
    return int(random.choice(seq_lens, p=odds / odds.sum()))
