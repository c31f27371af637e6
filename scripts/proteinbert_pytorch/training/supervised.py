"""The loss of a fine-tuning stage."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..datasets.labels import Dataset
from ..datasets.splits import Splits
from ..embedding.batching import Batcher
from ..errors import ProteinBertError
from ..model import TunedProteinBERT
from ..runtime.device import computing_in, default_token_budget, wants_few_shapes
from ..runtime.distributed import ALONE, World
from ..runtime.fast_cpu import lanes, swap
from ..runtime.progress import passing_progress
from ..spec.architecture import ADDED_TOKENS
from ..spec.tokens import tokenize_seqs
from .recipe import Recipe, Stage

log = logging.getLogger(__name__)


_RECORDS_FOR_A_MEAN = 512


@dataclass
class Scaling:
    """Standardises the features, for a head that began as a probe.

    Proteins' features differ so little that one step shifts them all by far more than that.
    Centring `by_batch` removes this shared shift, so training need not fight it.
    """

    mean: Tensor
    scale: Tensor
    by_batch: bool

    def apply(self, features: Tensor, training: bool) -> Tensor:
        mean = (
            features.mean(dim=0) if training and self.by_batch and len(features) > 1 else self.mean
        )
        return (features - mean) * self.scale


def that_fit(data: Dataset, seq_len: int, name: str) -> Dataset:
    kept = data.subset(i for i, seq in enumerate(data.seqs) if len(seq) + ADDED_TOKENS <= seq_len)
    if not kept:
        raise ProteinBertError(f"no {name} record fits seq_len {seq_len}: raise --seq-len")
    return kept


class Supervised:
    def __init__(
        self,
        model: TunedProteinBERT,
        splits: Splits,
        recipe: Recipe,
        stage: Stage,
        world: World = ALONE,
        scaling: Scaling | None = None,
    ) -> None:
        self._scaling = scaling
        self._model, self._recipe, self._stage = model, recipe, stage
        self._device = model.head.weight.device
        self._batcher = Batcher(
            default_token_budget(self._device),
            model.config.fold_positions,
            wants_few_shapes(self._device),
        )
        self._n_lanes = lanes.count_for(model)
        self._train = that_fit(splits.train, stage.seq_len, "training")
        self._valid = that_fit(splits.valid, stage.seq_len, "validation")
        self._fast_model = model
        if swap.applies_to(model, recipe.precision):
            if stage.head_only:  # the layers that it swaps are frozen
                self._fast_model = swap.faster(model, recipe.precision)
            elif recipe.precision == "fp32":
                self._fast_model = swap.faster_to_train(model)
        self._cache: dict[str, Tensor] = {}
        if stage.head_only:
            self._fill_cache(world)

    def training_batches(self, random: np.random.RandomState) -> list[Sequence[int]]:
        n = len(self._train)
        return self._batches(random.permutation(n).tolist() if self._recipe.shuffle else range(n))

    def validation_batches(self) -> list[Sequence[int]]:
        self.follow_mean()
        return self._batches(range(len(self._valid)))

    @torch.no_grad()
    def follow_mean(self) -> None:
        """Measure the features' mean again, if training has let it drift."""
        if self._scaling and self._scaling.by_batch:
            seqs = self._train.seqs[:: len(self._train) // _RECORDS_FOR_A_MEAN + 1]
            with computing_in("fp32", self._device):
                parts = [part for _, part in self._features(list(seqs))]
            self._scaling.mean = torch.cat(parts).mean(dim=0)

    def losses(self, batch: Sequence[int], *, training: bool) -> Iterator[Tensor]:
        data = self._train if training else self._valid
        targets = self._on_device([data.targets[i] for i in batch])  # while the device is idle
        parts = self._features([data.seqs[i] for i in batch])
        if training and batch and self._scaling and self._scaling.by_batch:
            groups, pieces = zip(*parts, strict=True)  # a part's own mean would hide its length
            parts = iter([([i for group in groups for i in group], torch.cat(pieces))])
        for members, features in parts:
            if self._scaling:
                features = self._scaling.apply(features, training)
            logits = self._model.head(F.dropout(features, self._recipe.dropout, training))
            yield self._loss(logits, torch.cat([targets[member] for member in members]))

    def _batches(self, indices: Sequence[int]) -> list[Sequence[int]]:
        size = self._stage.batch_size
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def _features(self, seqs: list[str]) -> Iterator[tuple[list[int], Tensor]]:
        """Groups of indices, each with one row of features a protein or a residue."""
        if cached := [i for i, seq in enumerate(seqs) if seq in self._cache]:
            yield cached, torch.cat([self._cache[seqs[i]] for i in cached]).to(self._device)
        # Like lengths run together, so that one long protein does not unfold the whole batch.
        rest = {i: seq for i, seq in enumerate(seqs) if seq not in self._cache}
        with_grad = torch.is_grad_enabled() and not self._stage.head_only

        def compute(part: tuple[list[int], Tensor]) -> tuple[list[int], Tensor]:
            group, tokens = part
            with torch.set_grad_enabled(with_grad):
                return group, self._compute([seqs[i] for i in group], tokens)

        parts: Iterable[tuple[list[int], Tensor]] = (
            (group, torch.from_numpy(tokenize_seqs([seqs[i] for i in group], n)).to(self._device))
            for group, n in self._batcher.by_length(rest, self._stage.seq_len)
        )
        if with_grad:  # a step's tokens all go first, so that no copy waits for the device
            parts = list(parts)
        yield from lanes.run_lazily(compute, parts, self._n_lanes)

    def _compute(self, seqs: list[str], tokens: Tensor) -> Tensor:
        positions = len(tokens) * self._batcher.row_positions(tokens.shape[1], self._stage.seq_len)
        model = self._fast_model if swap.pays(self._model, positions) else self._model
        with computing_in(self._recipe.precision, self._device):
            features = model.features(tokens.long(), self._stage.seq_len)
        if not self._model.task.per_residue:
            return features
        return torch.cat([row[1 : len(s) + 1] for row, s in zip(features, seqs, strict=True)])

    def _on_device(self, targets: list[np.ndarray]) -> Sequence[Tensor]:
        if not targets:
            return []
        dtype = np.int64 if self._model.task.kind == "categorical" else np.float32
        joined = torch.from_numpy(np.hstack(targets).astype(dtype)).to(self._device)
        return joined.split([np.size(target) for target in targets])

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        task = self._model.task
        if task.kind == "categorical":
            total = F.cross_entropy(logits, targets, reduction="sum")
        else:
            measure = F.mse_loss if task.kind == "numeric" else F.binary_cross_entropy_with_logits
            total = measure(logits.flatten(), targets, reduction="sum") / task.n_outputs
        # Keras averages over every position, the padding's zero losses included.
        return total / self._stage.seq_len if task.per_residue else total

    def _fill_cache(self, world: World) -> None:
        """The frozen network has no dropout, so its features never change."""
        room = self._recipe.feature_cache_mb << 20
        distinct = dict.fromkeys([*self._valid.seqs, *self._train.seqs])
        seqs: list[str] = []
        for seq in distinct:
            room -= 4 * self._model.head.in_features * self._n_rows(seq)
            if room < 0:
                log.info(
                    "features of %d of %d records fit --feature-cache-mb; the rest are recomputed",
                    len(seqs),
                    len(distinct),
                )
                break
            seqs.append(seq)
        mine = list(world.share(seqs))
        computed: dict[str, np.ndarray] = {}
        with passing_progress(len(mine), "features") as bar:
            for group, features in self._features(mine):
                rows = features.cpu().split([self._n_rows(mine[i]) for i in group])
                computed |= {mine[i]: row.numpy() for i, row in zip(group, rows, strict=True)}
                bar.update(len(group))
        for part in world.gather(computed):
            self._cache |= {seq: torch.from_numpy(row) for seq, row in part.items()}

    def _n_rows(self, seq: str) -> int:
        return len(seq) if self._model.task.per_residue else 1
