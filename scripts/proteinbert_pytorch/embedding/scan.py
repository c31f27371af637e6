"""The predicted effect of substitutions, by a fine-tuned model or with no labels at all."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..errors import ProteinBertError, warn
from ..model import ProteinBERT, TunedProteinBERT
from ..runtime.device import computing_in
from ..runtime.distributed import ALONE, World
from ..sequences.variants import STANDARD_RESIDUES, Substitution, Variant, mutated, variant_name
from ..spec.architecture import ADDED_TOKENS, AMINO_ACIDS, TOKEN_NOISE, VOCAB_SIZE
from ..spec.tokens import SeqLen, tokenize_seqs
from .embedder import Embedder
from .prediction_table import prediction_cells, prediction_columns
from .predictor import Predictor


class Scanner:
    """The effect is the mutant's value, or its probability of one class, minus the wild type's."""

    def __init__(self, predictor: Predictor, class_name: str | None = None) -> None:
        task = predictor.task
        if task.per_residue:
            raise ProteinBertError(f"scan needs a per-protein model, and this one is {task}")
        self._classes = task.classes if task.n_outputs == len(task.classes) else ()
        if class_name is not None and class_name not in self._classes:
            choices = ", ".join(self._classes[:30]) or "nothing: this model has one output"
            raise ProteinBertError(f"--class {class_name!r} is not a choice. It can be {choices}")
        self._predictor, self._class_name = predictor, class_name
        self.header = ["id", "variant", *prediction_columns(task), "effect", "effect_on", "seq_len"]
        # Of the protein last scanned: single substitutions by mutant and position, NaN if not run.
        self.effects, self.effect_on = np.empty((0, 0)), ""

    def rows(
        self,
        name: str,
        seq: str,
        variants: Sequence[Variant],
        on_progress: Callable[[int], object],
        first_position: int = 1,
    ) -> Iterator[list[object]]:
        predictor, task = self._predictor, self._predictor.task
        (wild_type,) = predictor.stream([seq])
        column = self._classes.index(self._class_name) if self._class_name else wild_type.argmax()
        watched = self._classes[column : column + 1] or task.classes[1:]
        self.effect_on = f"probability_{watched[0]}" if watched else "prediction"
        self.effects = np.full((len(STANDARD_RESIDUES), len(seq)), np.nan)
        mutants = (mutated(seq, variant, first_position) for variant in variants)
        for variant, found in zip(variants, predictor.stream(mutants, on_progress), strict=True):
            changes = _real_changes(variant)
            output = found if changes else wild_type  # so that its effect is exactly 0
            effect = output[column] - wild_type[column]
            _note_single(self.effects, changes, first_position, effect)
            about = effect, self.effect_on, predictor.padded_length(len(seq))
            yield [name, variant_name(variant), *prediction_cells(task, output), *about]


class ZeroShotScanner:
    """Scores variants with no labels, from one pass of a pretrained model over the wild type.

    Pretraining replaces a token by a random one with probability e, and teaches the network to undo
    that. So its output is the context's preference times the chance of the token that it sees, and
    it mostly copies. Dividing that chance out leaves the log odds of the mutant residue against
    the wild type's. A variant's substitutions are added up.
    """

    header = ("id", "variant", "effect", "effect_on", "seq_len")
    effect_on = "zero_shot_log_odds"

    def __init__(
        self, model: ProteinBERT, seq_len: SeqLen = "auto", precision: str = "fp32"
    ) -> None:
        if "output-seq" in model.absent:
            raise ProteinBertError(
                "--zero-shot needs output-seq, which this model's file did not keep"
            )
        if isinstance(model, TunedProteinBERT):
            warn("--zero-shot ignores this model's head, and fine-tuning may have harmed the rest")
        self._model = model
        self._embedder = Embedder(model, per_residue=True, seq_len=seq_len, precision=precision)
        self.effects = np.empty((0, 0))

    def rows(
        self,
        name: str,
        seq: str,
        variants: Sequence[Variant],
        on_progress: Callable[[int], object],
        first_position: int = 1,
    ) -> Iterator[list[object]]:
        log_odds = self._log_odds(seq)
        self.effects = np.full((len(STANDARD_RESIDUES), len(seq)), np.nan)
        for variant in variants:
            changes = _real_changes(variant)
            cells = ((c.position - first_position, AMINO_ACIDS.index(c.mutant)) for c in changes)
            effect = np.float32(sum(log_odds[cell] for cell in cells))
            _note_single(self.effects, changes, first_position, effect)
            on_progress(1)
            seq_len = self._embedder.padded_length(len(seq))
            yield [name, variant_name(variant), effect, self.effect_on, seq_len]

    @torch.no_grad()
    def _log_odds(self, seq: str) -> NDArray[np.float32]:
        """Return (residues, tokens). Logits are used, since tiny probabilities round to zero."""
        (hidden,) = self._embedder.stream([seq])
        device = next(self._model.parameters()).device
        with computing_in("fp32", device):
            logits = self._model.output_seq(torch.from_numpy(hidden).to(device)).cpu().numpy()
        seen = tokenize_seqs([seq], len(seq) + ADDED_TOKENS)[0, 1:-1, None]
        copying = math.log(
            (1 - TOKEN_NOISE + TOKEN_NOISE / VOCAB_SIZE) / (TOKEN_NOISE / VOCAB_SIZE)
        )
        return logits - np.take_along_axis(logits, seen, axis=1) + copying


def make_scanner(
    model: ProteinBERT,
    *,
    zero_shot: bool,
    class_name: str | None,
    seq_len: SeqLen,
    precision: str,
    world: World = ALONE,
) -> Scanner | ZeroShotScanner:
    if zero_shot:
        if class_name is not None:
            raise ProteinBertError("--zero-shot has no classes: leave out --class")
        return ZeroShotScanner(model, seq_len, precision)
    if not isinstance(model, TunedProteinBERT):
        raise ProteinBertError(
            "these weights have no head: pass the model.pt of a `proteinbert finetune` run, or "
            "--zero-shot to score variants with no labels"
        )
    return Scanner(Predictor(model, seq_len=seq_len, precision=precision, world=world), class_name)


def _real_changes(variant: Variant) -> list[Substitution]:
    return [change for change in variant if change.mutant != change.wild_type]


def _note_single(
    effects: NDArray[Any], changes: list[Substitution], first_position: int, effect: Any
) -> None:
    if len(changes) == 1 and changes[0].mutant in STANDARD_RESIDUES:
        _, position, mutant = changes[0]
        effects[STANDARD_RESIDUES.index(mutant), position - first_position] = effect
