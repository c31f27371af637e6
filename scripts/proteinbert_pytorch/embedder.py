"""Runs clean sequences through a model, in bounded memory, and yields results in order."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from .architecture import select_layers
from .data.batching import Batch, batches, windows
from .data.tokens import SeqLen, check_seq_len, padded_length, tokenize_seqs
from .data.writers import Embedding
from .device import computing_in, default_token_budget
from .errors import ProteinBertError
from .model import ProteinBERT

_WINDOW_BYTES = 32 << 20  # results held while a window's batches run out of input order


class Embedder:
    def __init__(
        self,
        model: ProteinBERT,
        *,
        layer: str = "last",
        per_residue: bool = False,
        mean_pool: bool = False,
        seq_len: SeqLen = "auto",
        precision: str = "fp32",
        batch_tokens: int | None = None,
    ) -> None:
        if per_residue and mean_pool:
            raise ProteinBertError("choose per_residue or mean_pool, not both")
        if batch_tokens is not None and batch_tokens < 1:
            raise ProteinBertError(f"batch_tokens must be 1 or more, not {batch_tokens}")
        layers = select_layers(model.config, layer, per_residue or mean_pool)
        self.layer_names = [layer.name for layer in layers]
        self.width = sum(layer.width for layer in layers)
        self.seq_len = check_seq_len(seq_len)
        self._model = model
        self.per_residue, self._mean_pool, self._precision = per_residue, mean_pool, precision
        self._device = next(model.parameters()).device
        self._batch_tokens = batch_tokens or default_token_budget(self._device)

    def stream(
        self, seqs: Iterable[str], on_progress: Callable[[int], object] = lambda n_done: None
    ) -> Iterator[Embedding]:
        """For each sequence in turn, (width,), or per residue (residues, width)."""
        fold_positions = self._model.config.fold_positions
        for window in windows(seqs, self._bytes_held, _WINDOW_BYTES):
            distinct = dict.fromkeys(window)
            on_progress(len(window) - len(distinct))
            results: dict[str, Embedding] = {}
            for batch in batches(distinct, self.padded_length, self._batch_tokens, fold_positions):
                results.update(zip(batch.seqs, self._run(batch), strict=True))
                on_progress(len(batch.seqs))
            yield from (results[seq] for seq in window)

    def padded_length(self, n_residues: int) -> int:
        return padded_length(n_residues, self.seq_len, self._model.first_seq_len)

    def _finish(self, features: torch.Tensor) -> torch.Tensor:
        return features

    def _bytes_held(self, seq: str) -> int:
        return len(seq) + 4 * self.width * (len(seq) if self.per_residue else 1)

    def _run(self, batch: Batch) -> list[Embedding]:
        tokens = torch.from_numpy(tokenize_seqs(batch.seqs, batch.n_tokens)).long()
        with torch.inference_mode():
            with computing_in(self._precision, self._device):
                layers = self._model.encode(
                    tokens.to(self._device),
                    seq_len=batch.seq_len,
                    layers=self.layer_names,
                    keep_padding=False,
                ).layers
            features = torch.cat([output.float() for output in layers.values()], dim=-1)
            joined = self._finish(features).cpu().numpy()
        if not np.isfinite(joined).all():
            raise ProteinBertError(
                f"the model gave NaN or infinity in {self._precision} on {self._device}: "
                "use fp32, and run `proteinbert selfcheck`"
            )
        if not (self.per_residue or self._mean_pool):
            return list(joined)
        residues = (row[1 : len(seq) + 1] for row, seq in zip(joined, batch.seqs, strict=True))
        if self._mean_pool:
            return [rows.mean(axis=0, dtype=np.float64).astype(np.float32) for rows in residues]
        return [rows.copy() for rows in residues]  # a view would keep the whole batch alive
