"""The Python API: load a model, embed sequences, predict and evaluate."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .convert_weights import build_model, read_weights
from .datasets.examples import Source, read_examples
from .datasets.labels import encode
from .embedding.embedder import Embedder
from .embedding.predictor import Predictor
from .embedding.writers import Embedding
from .files.paths import PathLike
from .model import ProteinBERT
from .runtime.device import select_device
from .sequences.cleaning import clean_all
from .spec.tokens import SeqLen, tokenize_seqs

__all__ = ["embed", "evaluate", "load", "predict", "tokenize_seqs"]


def load(weights: PathLike | None = None, *, device: str = "auto") -> ProteinBERT:
    """The model in a converted file, an official pickle or "seeded"; by default the published."""
    target = select_device(str(device))
    return build_model(read_weights(weights)).to(target)


def embed(
    model: ProteinBERT,
    seqs: Iterable[str],
    *,
    layer: str = "last",
    per_residue: bool = False,
    mean_pool: bool = False,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
    batch_tokens: int | None = None,
) -> Embedding | list[Embedding]:
    """A (sequences, width) array or, per residue, a list of (residues, width) arrays.

    The options, and the cleaning of sequences, are those of `proteinbert embed`.
    """
    embedder = Embedder(
        model,
        layer=layer,
        per_residue=per_residue,
        mean_pool=mean_pool,
        seq_len=seq_len,
        precision=precision,
        batch_tokens=batch_tokens,
    )
    return _collect(embedder, seqs)


def predict(
    model: ProteinBERT, seqs: Iterable[str], *, seq_len: SeqLen = "auto", precision: str = "fp32"
) -> Embedding | list[Embedding]:
    """A fine-tuned model's (sequences, outputs) array or, per residue, a list of arrays.

    There is one output for each of `model.task.classes`. A binary task has only the positive's,
    and a numeric task only its value.
    """
    return _collect(Predictor(model, seq_len=seq_len, precision=precision), seqs)


def evaluate(
    model: ProteinBERT, data: Source, *, seq_len: SeqLen = "auto", precision: str = "fp32"
) -> dict[str, Any]:
    """What `proteinbert evaluate --json` prints, for a table or a pair (sequences, labels)."""
    predictor = Predictor(model, seq_len=seq_len, precision=precision)
    return predictor.score(encode(read_examples(data, seq_len=predictor.seq_len), predictor.task))


def _collect(embedder: Embedder, seqs: Iterable[str]) -> Embedding | list[Embedding]:
    cleaned = clean_all(seqs, embedder.seq_len)
    if embedder.per_residue:
        return [rows.copy() for rows in embedder.stream(cleaned)]  # equal sequences share one
    row = np.dtype((np.float32, (embedder.width,)))
    return np.fromiter(embedder.stream(cleaned), dtype=row, count=len(cleaned))
