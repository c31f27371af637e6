"""A linear head that is fitted to the features of a frozen network, which are computed once."""

import itertools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..datasets.labels import Dataset
from ..datasets.linear import Linear, fit_linear
from ..embedding.embedder import Embedder
from ..errors import ProteinBertError, warn
from ..model import ProteinBERT
from ..runtime.distributed import World
from ..runtime.progress import passing_progress
from ..spec.architecture import select_layers
from ..spec.tasks import Task
from .recipe import Recipe

log = logging.getLogger(__name__)

_ROUNDING = 1e-5  # a feature that varies less than this holds only fp32's rounding


class Probe(NamedTuple):
    """The logits are ((features - mean) * scale) @ kernel + bias, over all hidden layers."""

    mean: NDArray[np.float32]
    scale: NDArray[np.float32]
    kernel: NDArray[np.float32]
    bias: NDArray[np.float32]
    strength: float

    def folded(self) -> Linear:
        """Give the same head for features that are not standardised."""
        kernel = (self.kernel * self.scale[:, None]).astype(np.float32)
        bias = self.bias - self.mean.astype(np.float64) @ kernel
        return Linear(kernel, bias.astype(np.float32), self.strength)


class Prober:
    """Holds features within --feature-cache-mb, for every fit and every fold of a run."""

    def __init__(self, model: ProteinBERT, task: Task, recipe: Recipe, world: World) -> None:
        model.first_seq_len = recipe.seq_len  # longer proteins then run as `predict` runs them
        self._task, self._room = task, (recipe.feature_cache_mb << 20) // 2  # a fit copies them
        self._embedder = Embedder(
            model,
            layer="all",
            per_residue=task.per_residue,
            precision=recipe.precision,
            world=world,
        )
        # The other layers are a constant, and the outputs, which follow from the last norm.
        layers = select_layers(model.config, "all", task.per_residue)
        self._used = np.repeat([x.kind == "norm" for x in layers], [x.width for x in layers])
        self._held: dict[str, NDArray[np.float32]] = {}

    def hold(self, data: Dataset) -> None:
        distinct, room = list(dict.fromkeys(data.seqs)), self._room
        chosen: set[str] = set()
        for index in np.random.RandomState(0).permutation(len(distinct)):
            room -= 4 * self._used.sum() * (len(distinct[index]) if self._task.per_residue else 1)
            if room < 0:
                warn(
                    f"the probe is fitted on a random {len(chosen)} of {len(distinct)} sequences, "
                    "since the rest do not fit --feature-cache-mb"
                )
                break
            chosen.add(distinct[index])
        self._held = dict(self._computed([seq for seq in distinct if seq in chosen]))

    def fit(self, data: Dataset) -> Probe:
        data = data.subset(i for i, seq in enumerate(data.seqs) if seq in self._held)
        if len(data) < 2:
            raise ProteinBertError("a probe needs two records or more: raise --feature-cache-mb")
        features = np.vstack([self._held[seq] for seq in data.seqs])
        mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        features -= mean
        deviation = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
        scale = np.where(deviation > _ROUNDING, 1 / np.maximum(deviation, _ROUNDING), 0)
        features *= scale
        linear = fit_linear(features, data, self._task)
        log.info("probe: %d records, ridge strength %.3g", len(data), linear.strength)
        mean, scale, kernel = map(self._over_all_layers, (mean, scale, linear.kernel))
        return Probe(mean, scale, kernel, linear.bias.astype(np.float32), linear.strength)

    def predict(self, probe: Probe, data: Dataset) -> list[NDArray[Any]]:
        kernel, bias, strength = probe.folded()
        linear = Linear(kernel[self._used].astype(np.float64), bias, strength)
        distinct = dict.fromkeys(data.seqs)
        held = ((seq, self._held[seq]) for seq in distinct if seq in self._held)
        rest = self._computed([seq for seq in distinct if seq not in self._held])
        found = {seq: linear.predict(x, self._task) for seq, x in itertools.chain(held, rest)}
        return [found[seq] if self._task.per_residue else found[seq][0] for seq in data.seqs]

    def _computed(self, seqs: list[str]) -> Iterator[tuple[str, NDArray[np.float32]]]:
        with passing_progress(len(seqs), "features") as bar:
            for seq, values in zip(seqs, self._embedder.stream(seqs, bar.update), strict=True):
                yield seq, np.atleast_2d(values)[:, self._used]

    def _over_all_layers(self, values: NDArray[Any]) -> NDArray[np.float32]:
        full = np.zeros((len(self._used), *values.shape[1:]), np.float32)
        full[self._used] = values
        return full
