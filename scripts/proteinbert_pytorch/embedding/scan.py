"""The predicted effect of substitutions, by a fine-tuned per-protein model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..errors import ProteinBertError
from ..sequences.variants import STANDARD_RESIDUES, Variant, mutated
from .prediction_table import prediction_cells, prediction_columns
from .predictor import Predictor


class Scanner:
    """The effect is the mutant's value, or its probability of one class, less the wild type's."""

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
        self, name: str, seq: str, variants: Sequence[Variant], on_progress: Callable[[int], object]
    ) -> Iterator[list[object]]:
        predictor, task = self._predictor, self._predictor.task
        (wild_type,) = predictor.stream([seq])
        column = self._classes.index(self._class_name) if self._class_name else wild_type.argmax()
        watched = self._classes[column : column + 1] or task.classes[1:]
        self.effect_on = f"probability_{watched[0]}" if watched else "prediction"
        self.effects = np.full((len(STANDARD_RESIDUES), len(seq)), np.nan)
        outputs = predictor.stream((mutated(seq, variant) for variant in variants), on_progress)
        for variant, output in zip(variants, outputs, strict=True):
            effect, (first, *others) = output[column] - wild_type[column], variant
            if not others and first.mutant in STANDARD_RESIDUES:
                self.effects[STANDARD_RESIDUES.index(first.mutant), first.position - 1] = effect
            about = effect, self.effect_on, predictor.padded_length(len(seq))
            yield [name, ":".join(map(str, variant)), *prediction_cells(task, output), *about]
