"""The predicted effect of substitutions, by a fine-tuned per-protein model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..errors import ProteinBertError
from ..sequences.variants import STANDARD_RESIDUES, Variant, mutated, variant_name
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
            changes = [change for change in variant if change.mutant != change.wild_type]
            output = found if changes else wild_type  # so that its effect is exactly 0
            effect = output[column] - wild_type[column]
            if len(changes) == 1 and changes[0].mutant in STANDARD_RESIDUES:
                _, position, mutant = changes[0]
                self.effects[STANDARD_RESIDUES.index(mutant), position - first_position] = effect
            about = effect, self.effect_on, predictor.padded_length(len(seq))
            yield [name, variant_name(variant), *prediction_cells(task, output), *about]
