"""The Python API: load a model, embed sequences."""

from collections.abc import Iterable

import numpy as np

from .convert_weights import build_model, read_weights
from .data.files import PathLike
from .data.sequences import SequenceCleaner
from .data.tokens import SeqLen, as_sequence_list, tokenize_seqs
from .data.writers import Embedding
from .device import select_device
from .embedder import Embedder
from .errors import ProteinBertError
from .model import ProteinBERT

__all__ = ["embed", "load", "tokenize_seqs"]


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
    written = as_sequence_list(seqs)
    embedder = Embedder(
        model,
        layer=layer,
        per_residue=per_residue,
        mean_pool=mean_pool,
        seq_len=seq_len,
        precision=precision,
        batch_tokens=batch_tokens,
    )
    cleaner = SequenceCleaner(embedder.seq_len)
    cleaned = []
    for index, text in enumerate(written):
        try:
            cleaned.append(cleaner.clean(text))
        except ProteinBertError as error:
            raise ProteinBertError(f"sequence {index}: {error}") from None
    cleaner.report()
    if per_residue:
        return [rows.copy() for rows in embedder.stream(cleaned)]  # equal sequences share one
    row = np.dtype((np.float32, (embedder.width,)))
    return np.fromiter(embedder.stream(cleaned), dtype=row, count=len(cleaned))
