"""Runs clean sequences through a model, in bounded memory, and yields results in order."""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import ProteinBertError, warn
from ..model import ProteinBERT
from ..runtime.device import (
    check_precision,
    computed_precision,
    computing_in,
    default_token_budget,
    free_cached_memory,
    use_on_this_thread,
    wants_few_shapes,
    window_bytes,
)
from ..runtime.distributed import ALONE, World
from ..runtime.fast_cpu import lanes, swap
from ..runtime.host import is_out_of_memory
from ..runtime.overlap import ahead
from ..sequences.cleaning import clean_all
from ..spec.architecture import START, ModelConfig, select_layers
from ..spec.tokens import SeqLen, check_seq_len, padded_length, tokenize_seqs
from .batching import Batch, Batcher, windows
from .writers import Embedding

# A window's batches run out of input order, so its results are held until it is done.
_WINDOW_BATCHES = 48  # and an interruption loses no more than this
_WINDOW_RECORDS = 16_384
_MOST_NARROWING = 8


class _Window(NamedTuple):
    """A run of the input, ready for the device."""

    seqs: list[str]
    batches: list[Batch]  # this process's share
    tokens: list[NDArray[np.int32]]  # of each batch


class _Work(NamedTuple):
    seqs: list[str]
    tokens: Tensor  # on the device. It may have more rows than there are sequences
    seq_len: int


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
        budget = batch_tokens or default_token_budget(self._device)
        self._window_positions = budget * _WINDOW_BATCHES
        if batch_tokens is None:  # a narrower network fits more positions in the same memory
            usual, own = (
                config.d_seq + config.d_global for config in (ModelConfig(), model.config)
            )
            budget *= min(max(usual // own, 1), _MOST_NARROWING)
        self._batcher = Batcher(
            math.ceil(budget / self._n_lanes),
            model.config.fold_positions,
            few_shapes=wants_few_shapes(self._device),
        )
        self._most_positions = self._batcher.token_budget  # halved when memory runs out
        self._positions_seen = 0  # in batches that the faster layers would suit
        self._fast_model = model

    def stream(
        self, seqs: Iterable[str], on_progress: Callable[[int], object] = lambda n_done: None
    ) -> Iterator[Embedding]:
        """Yield (width,) for each sequence in turn or, per residue, (residues, width).

        In a world of several, all must draw the whole stream.
        """
        for window in self._windows(seqs):
            yield from self._compute(window, on_progress)

    @contextlib.contextmanager
    def overlapped(
        self, seqs: Iterable[str], on_progress: Callable[[int], object]
    ) -> Iterator[Iterator[Embedding]]:
        """Give what `stream` does, while one thread reads ahead and another keeps the device busy.

        The caller is then free to write. `seqs` is drawn on another thread.
        """
        is_over = threading.Event()

        def advance(n_done: int) -> None:
            if is_over.is_set():
                raise CancelledError  # so that Ctrl-C need not wait for the whole window
            on_progress(n_done)

        def computed() -> Iterator[list[Embedding]]:
            use_on_this_thread(self._device)
            with contextlib.closing(ahead(self._windows(seqs))) as prepared:
                yield from (self._compute(window, advance) for window in prepared)

        with contextlib.closing(ahead(computed())) as results:
            try:
                yield itertools.chain.from_iterable(results)
            finally:
                is_over.set()

    def collect(self, seqs: Iterable[str]) -> Embedding | list[Embedding]:
        """Clean sequences that come from Python, and return all of their results."""
        cleaned = clean_all(seqs, self.seq_len)
        if self.per_residue:
            return [rows.copy() for rows in self.stream(cleaned)]  # equal sequences share one
        row = np.dtype((np.float32, (self.width,)))
        return np.fromiter(self.stream(cleaned), dtype=row, count=len(cleaned))

    def padded_length(self, n_residues: int) -> int:
        return padded_length(n_residues, self.seq_len, self._model.first_seq_len)

    def _finish(self, features: Tensor) -> Tensor:
        return features

    def _windows(self, seqs: Iterable[str]) -> Iterator[_Window]:
        share = functools.cache(self._share_of_window)
        for window in windows(seqs, lambda seq: share(len(seq))):
            every = list(self._batcher.by_shape(dict.fromkeys(window), self.padded_length))
            batches = list(self._world.share(every))
            tokens = [tokenize_seqs(self._batcher.filled(b.seqs), b.n_tokens) for b in batches]
            yield _Window(window, batches, tokens)

    def _share_of_window(self, n_residues: int) -> float:
        n_tokens = self._batcher.n_tokens(n_residues, self.padded_length(n_residues))
        n_bytes = 4 * self.width * (n_tokens if self.per_residue else 1)
        positions = n_residues + self._batcher.fold_positions
        shares = n_bytes / window_bytes(self._device), positions / self._window_positions
        return max(*shares, 1 / _WINDOW_RECORDS) / self._world.size

    def _compute(self, window: _Window, on_progress: Callable[[int], object]) -> list[Embedding]:
        """One copy goes to the device and one comes back, so it is waited for only once."""
        done: list[tuple[list[str], Tensor]] = []
        work = self._on_device(window)
        self._speed_up_for(work)
        with for_inference(self._model):
            for parts in self._run_all(work):
                done += parts
                on_progress(sum(len(seqs) for seqs, _ in parts))
        results = self._on_host(done)
        on_progress(len(window.seqs) - len(results))
        if self._world.size > 1:
            results = {seq: x for part in self._world.gather(results) for seq, x in part.items()}
        return [results[seq] for seq in window.seqs]

    def _on_device(self, window: _Window) -> list[_Work]:
        if not window.batches:
            return []
        joined = torch.from_numpy(np.concatenate([tokens.ravel() for tokens in window.tokens]))
        pieces = joined.to(self._device).split([tokens.size for tokens in window.tokens])
        return [
            _Work(batch.seqs, piece.view(-1, batch.n_tokens), batch.seq_len)
            for batch, piece in zip(window.batches, pieces, strict=True)
        ]

    def _on_host(self, done: list[tuple[list[str], Tensor]]) -> dict[str, Embedding]:
        if not done:
            return {}
        values = torch.cat([output.flatten() for _, output in done]).cpu().numpy()
        if not np.isfinite(values).all():
            raise ProteinBertError(
                f"the model gave NaN or infinity in {self._precision} on {self._device}: "
                "use fp32, and run `proteinbert selfcheck`"
            )
        results: dict[str, Embedding] = {}
        start = 0
        for seqs, output in done:
            rows = values[start : start + output.numel()].reshape(output.shape)
            start += output.numel()
            if self.per_residue:  # a view would keep the whole window alive
                results |= {
                    s: row[1 : len(s) + 1].copy() for s, row in zip(seqs, rows, strict=True)
                }
            else:
                results.update(zip(seqs, rows, strict=True))
        return results

    def _positions(self, work: _Work) -> int:
        return len(work.seqs) * self._batcher.row_positions(work.tokens.shape[1], work.seq_len)

    def _speed_up_for(self, work: list[_Work]) -> None:
        if self._positions_seen < swap.WORTH_IT_FROM:
            sizes = map(self._positions, work)
            self._positions_seen += sum(size for size in sizes if swap.pays(self._model, size))
            is_worth_it = self._positions_seen >= swap.WORTH_IT_FROM
            if is_worth_it and swap.applies_to(self._model, self._precision):
                self._fast_model = swap.faster(self._model, self._precision)

    def _run_all(self, work: list[_Work]) -> Iterator[list[tuple[list[str], Tensor]]]:
        # A protein past the whole budget runs alone, so that two titins take the memory of one.
        most = self._n_lanes * self._batcher.token_budget
        large = [batch for batch in work if self._positions(batch) > most]
        small = [batch for batch in work if self._positions(batch) <= most]
        for group, n_lanes in (large, 1), (small, self._n_lanes):
            yield from lanes.run(self._run_in_memory, group, n_lanes)

    def _run_in_memory(self, work: _Work) -> list[tuple[list[str], Tensor]]:
        (seqs, tokens, seq_len), positions = work, self._positions(work)
        if positions <= self._most_positions or len(seqs) == 1:
            try:
                return [(seqs, self._run(work))]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(seqs) == 1:
                    raise ProteinBertError(
                        f"{self._device} is out of memory for one protein of "
                        f"{len(seqs[0])} residues: free it, or use --device cpu"
                    ) from error
            # Out here, the traceback no longer holds the failed batch's tensors.
            free_cached_memory(self._device)
            self._most_positions = positions - 1
            warn(f"out of memory at {len(seqs)} proteins a batch; going on with half")
        half = len(tokens) // 2
        first, rest = seqs[:half], seqs[half:]
        n_rows = len(self._batcher.filled(rest))
        halves = _Work(first, tokens[:half], seq_len), _Work(rest, tokens[half:][:n_rows], seq_len)
        return [part for each in halves for part in self._run_in_memory(each)]

    @torch.no_grad()
    def _run(self, work: _Work) -> Tensor:
        model = self._fast_model if swap.pays(self._model, self._positions(work)) else self._model
        with computing_in(self._precision, self._device):
            layers = model.encode(
                work.tokens.long(),
                seq_len=work.seq_len,
                layers=self.layer_names,
                keep_padding=False,
            ).layers
        features = torch.cat([output.float() for output in layers.values()], dim=-1)
        if self._mean_pool:
            is_residue = (work.tokens < START).float().unsqueeze(-1)
            features = (features * is_residue).sum(dim=1) / is_residue.sum(dim=1)
        with computing_in("fp32", self._device):
            return self._finish(features)[: len(work.seqs)]
