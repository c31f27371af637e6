"""Runs clean sequences through a model, in bounded memory, and yields results in order."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

from ..errors import ProteinBertError, warn
from ..model import ProteinBERT
from ..runtime.device import (
    check_precision,
    computed_precision,
    computing_in,
    default_token_budget,
    free_cached_memory,
    wants_few_shapes,
)
from ..runtime.distributed import ALONE, World
from ..runtime.fast_cpu import lanes, swap
from ..runtime.host import is_out_of_memory
from ..sequences.cleaning import clean_all
from ..spec.architecture import select_layers
from ..spec.tokens import SeqLen, check_seq_len, padded_length, tokenize_seqs
from .batching import Batch, Batcher, windows
from .writers import Embedding

# A window's batches run out of input order, so its results are held until it is done.
_WINDOW_BYTES = 32 << 20
_WINDOW_BATCHES = 48  # and an interruption loses no more than this


@contextlib.contextmanager
def for_inference(model: torch.nn.Module) -> Iterator[None]:
    """Switch off any dropout that the user added, and afterwards put each layer's mode back."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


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
        world: World = ALONE,
    ) -> None:
        if not hasattr(model, "encode"):
            raise TypeError(f"expected a model from `load`, not a {type(model).__name__}")
        if per_residue and mean_pool:
            raise ProteinBertError("choose per_residue or mean_pool, not both")
        if batch_tokens is not None and batch_tokens < 1:
            raise ProteinBertError(f"batch_tokens must be 1 or more, not {batch_tokens}")
        layers = select_layers(model.config, layer, per_residue or mean_pool)
        self.layer_names = [layer.name for layer in layers]
        self.width = sum(layer.width for layer in layers)
        self.seq_len, self.per_residue = check_seq_len(seq_len), per_residue
        self._model, self._mean_pool, self._precision = model, mean_pool, precision
        self._world, self._device = world, next(model.parameters()).device
        check_precision(precision, self._device)
        self.precision = computed_precision(precision, self._device)
        self._n_lanes = lanes.count_for(model)
        self._batcher = Batcher(
            math.ceil((batch_tokens or default_token_budget(self._device)) / self._n_lanes),
            model.config.fold_positions,
            few_shapes=wants_few_shapes(self._device),
        )
        self._most_positions = self._batcher.token_budget  # halved when memory runs out
        self._positions_seen = 0

    def stream(
        self, seqs: Iterable[str], on_progress: Callable[[int], object] = lambda n_done: None
    ) -> Iterator[Embedding]:
        """Yield (width,) for each sequence in turn or, per residue, (residues, width).

        In a world of several, all must draw the whole stream.
        """
        for window in windows(seqs, self._share_of_window):
            results: dict[str, Embedding] = {}
            batches = list(self._batcher.by_shape(dict.fromkeys(window), self.padded_length))
            self._speed_up_for(batches)
            with for_inference(self._model):
                for batch, rows in self._run_all(self._world.share(batches)):
                    results.update(zip(batch.seqs, rows, strict=True))
                    on_progress(len(batch.seqs))
            on_progress(len(window) - len(results))
            results = {
                seq: row for part in self._world.gather(results) for seq, row in part.items()
            }
            yield from (results[seq] for seq in window)

    def collect(self, seqs: Iterable[str]) -> Embedding | list[Embedding]:
        """Clean sequences that come from Python, and return all of their results."""
        cleaned = clean_all(seqs, self.seq_len)
        if self.per_residue:
            return [rows.copy() for rows in self.stream(cleaned)]  # equal sequences share one
        row = np.dtype((np.float32, (self.width,)))
        return np.fromiter(self.stream(cleaned), dtype=row, count=len(cleaned))

    def padded_length(self, n_residues: int) -> int:
        return padded_length(n_residues, self.seq_len, self._model.first_seq_len)

    def _finish(self, features: torch.Tensor) -> torch.Tensor:
        return features

    def _share_of_window(self, seq: str) -> float:
        n_bytes = 4 * self.width * (len(seq) if self.per_residue else 1)
        n_batches = (len(seq) + self._batcher.fold_positions) / self._batcher.token_budget
        share = max(n_bytes / _WINDOW_BYTES, n_batches / self._n_lanes / _WINDOW_BATCHES)
        return share / self._world.size

    def _positions(self, batch: Batch) -> int:
        return len(batch.seqs) * self._batcher.row_positions(batch.n_tokens, batch.seq_len)

    def _speed_up_for(self, batches: list[Batch]) -> None:
        if self._positions_seen < swap.WORTH_IT_FROM:
            self._positions_seen += sum(map(self._positions, batches))
            is_worth_it = self._positions_seen >= swap.WORTH_IT_FROM
            if is_worth_it and swap.applies_to(self._model, self._precision):
                self._model = swap.faster(self._model, self._precision)

    def _run_all(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, list[Embedding]]]:
        # A protein past the whole budget runs alone, so that two titins take the memory of one.
        most = self._n_lanes * self._batcher.token_budget
        large = [batch for batch in batches if self._positions(batch) > most]
        small = [batch for batch in batches if self._positions(batch) <= most]
        for group, n_lanes in (large, 1), (small, self._n_lanes):
            yield from zip(group, lanes.run(self._run_in_memory, group, n_lanes), strict=True)

    def _run_in_memory(self, batch: Batch) -> list[Embedding]:
        n_rows, positions = len(batch.seqs), self._positions(batch)
        if positions <= self._most_positions or n_rows == 1:
            try:
                return self._run(batch)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if n_rows == 1:
                    raise ProteinBertError(
                        f"{self._device} is out of memory for one protein of "
                        f"{len(batch.seqs[0])} residues: free it, or use --device cpu"
                    ) from error
            # Out here, the traceback no longer holds the failed batch's tensors.
            free_cached_memory(self._device)
            self._most_positions = positions - 1
            warn(f"out of memory at {n_rows} proteins a batch; going on with half")
        halves = batch.seqs[: n_rows // 2], batch.seqs[n_rows // 2 :]
        return [row for half in halves for row in self._run_in_memory(batch._replace(seqs=half))]

    def _run(self, batch: Batch) -> list[Embedding]:
        filled = self._batcher.filled(batch.seqs)
        tokens = torch.from_numpy(tokenize_seqs(filled, batch.n_tokens)).long()
        with torch.no_grad():
            with computing_in(self._precision, self._device):
                layers = self._model.encode(
                    tokens.to(self._device),
                    seq_len=batch.seq_len,
                    layers=self.layer_names,
                    keep_padding=False,
                ).layers
            features = torch.cat([output.float() for output in layers.values()], dim=-1)
            with computing_in("fp32", self._device):
                joined = self._finish(features).cpu().numpy()[: len(batch.seqs)]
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
