"""The loss of pretraining: recover the tokens and annotations of a noised protein."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..datasets.corpus import Corpus
from ..errors import ProteinBertError
from ..model import ProteinBERT
from ..runtime.device import computing_in, default_token_budget
from ..spec.architecture import PAD, select_layers
from .noise import Noised, add_noise, choose_seq_len
from .recipe import Pretraining

_HELD_OUT_SHARE = 0.05


class Draw(NamedTuple):
    """One record's turn. Its own seed makes its noise the same on any number of processes."""

    record: int
    seq_len: int
    seed: int


def denoising_loss(model: ProteinBERT, batch: Sequence[Noised], precision: str = "fp32") -> Tensor:
    """Summed over the records. Noise reaches the padding too, so none of it can be folded."""
    device = model.output_seq.weight.device
    tokens, annotations, true_tokens, truth = (
        torch.from_numpy(np.stack(field).astype(dtype)).to(device)
        for field, dtype in zip(zip(*batch, strict=True), (np.int64, np.float32) * 2, strict=True)
    )
    last = [select_layers(model.config, "last", track)[0].name for track in (True, False)]
    with computing_in(precision, device):
        seq, glob = model.encode(tokens, annotations, layers=last).layers.values()
    token_loss = F.cross_entropy(
        model.output_seq(seq.float()).flatten(0, 1),
        true_tokens.flatten(),
        ignore_index=PAD,
        reduction="sum",
    )
    annotation_losses = F.binary_cross_entropy_with_logits(
        model.output_annotations(glob.float()), truth, reduction="none"
    )
    # A protein without annotations may only be unstudied, so it teaches nothing about them.
    is_annotated = truth.sum(dim=1).clamp(max=1)
    return token_loss / tokens.shape[1] + (annotation_losses.mean(dim=1) * is_annotated).sum()


class Denoising:
    def __init__(self, model: ProteinBERT, corpus: Corpus, recipe: Pretraining) -> None:
        if len(corpus) < 2:
            raise ProteinBertError("pretraining needs two proteins or more, so as to hold one out")
        self._model, self._corpus, self._recipe = model, corpus, recipe
        self._batch_sizes = recipe.batch_sizes()
        n_held_out = min(max(round(_HELD_OUT_SHARE * len(corpus)), 1), recipe.held_out)
        # Whatever the seed, the same records and the same noise, so that runs can be compared.
        random = np.random.RandomState(0)
        indices = np.linspace(0, len(corpus), n_held_out, endpoint=False).astype(int).tolist()
        self.held_out = {index: self._draw(index, random) for index in indices}

    def training_batches(self, random: np.random.RandomState) -> list[list[Draw]]:
        waiting: dict[int, list[Draw]] = defaultdict(list)
        batches: list[list[Draw]] = []
        while len(batches) < self._recipe.steps_per_epoch:
            if (index := random.randint(len(self._corpus))) not in self.held_out:
                draw = self._draw(index, random)
                waiting[draw.seq_len].append(draw)
                if len(waiting[draw.seq_len]) == self._batch_sizes[draw.seq_len]:
                    batches.append(waiting.pop(draw.seq_len))
        return batches

    def validation_batches(self) -> list[list[Draw]]:
        draws = self.held_out.values()
        groups = [[d for d in draws if d.seq_len == seq_len] for seq_len in self._batch_sizes]
        return [group[start : start + 16] for group in groups for start in range(0, len(group), 16)]

    def losses(self, batch: Sequence[Draw], *, training: bool) -> Iterator[Tensor]:
        budget = default_token_budget(self._model.output_seq.weight.device)
        rows = max(budget // batch[0].seq_len, 1) if batch else 1
        for start in range(0, len(batch), rows):
            noised = [self._noised(draw) for draw in batch[start : start + rows]]
            yield denoising_loss(self._model, noised, self._recipe.precision)

    def _draw(self, index: int, random: np.random.RandomState) -> Draw:
        seq_len = choose_seq_len(self._corpus.length(index), list(self._batch_sizes), random)
        return Draw(index, seq_len, random.randint(2**31))

    def _noised(self, draw: Draw) -> Noised:
        seq, annotations = self._corpus.record(draw.record)
        if annotations is None:
            annotations = np.zeros(self._model.config.n_annotations, bool)
        return add_noise(seq, annotations, draw.seq_len, np.random.RandomState(draw.seed))
