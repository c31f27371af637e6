"""Runs a fine-tuned model's head over clean sequences."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from ..datasets.examples import Examples, by_split, only
from ..datasets.labels import Dataset, encode, warn_of_overlap
from ..errors import ProteinBertError, first_few, warn
from ..model import ProteinBERT, TunedProteinBERT
from ..runtime.distributed import ALONE, World
from ..runtime.progress import passing_progress
from ..sequences.entries import TableForm
from ..spec.architecture import first_doubling
from ..spec.tasks import check_threshold
from ..spec.tokens import SeqLen
from .embedder import Embedder
from .writers import Embedding

if TYPE_CHECKING:
    from ..datasets.assessment import Assessment


class Predictor(Embedder):
    """Streams (outputs,) per protein, or (residues, outputs)."""

    def __init__(
        self,
        model: ProteinBERT,
        *,
        seq_len: SeqLen = "auto",
        precision: str = "fp32",
        world: World = ALONE,
    ) -> None:
        if not isinstance(model, TunedProteinBERT):
            raise ProteinBertError(
                "these weights have no head: pass the model.pt of a `proteinbert finetune` run"
            )
        super().__init__(
            model,
            layer=model.reads,
            per_residue=model.task.per_residue,
            seq_len=seq_len,
            precision=precision,
            world=world,
        )
        self.task, self.width, self._tuned = model.task, model.task.n_outputs, model
        trained_at = model.first_seq_len
        if seq_len == "fit" or (
            seq_len != "auto" and seq_len != first_doubling(trained_at, seq_len)
        ):
            warn(
                f"the model was trained at seq_len {trained_at}, and padding changes its answers: "
                f"at {seq_len} they can be far worse"
            )

    def _finish(self, features: Tensor) -> Tensor:
        outputs = self._tuned.predictions(features)
        if outputs.shape[-1] != self.width:
            raise ProteinBertError(
                f"the head gives {outputs.shape[-1]} outputs, but its task has {self.width}. "
                "`add_head` makes a head for another task"
            )
        return outputs

    def evaluate(
        self,
        examples: Examples,
        skip_invalid: bool = False,
        threshold: float | None = None,
        train: Examples | None = None,
        split_is_named: bool = False,
    ) -> dict[str, Any]:
        """Score the rows marked test, or else all. The baselines are fitted on `train`."""
        cut, parts = (
            check_threshold(threshold, self.task),
            by_split(examples, split_is_named, skip_invalid),
        )
        if "test" in parts:
            trained = [row for name in parts if name != "test" for row in parts[name].rows]
            if trained and not train:
                train = replace(examples, rows=trained, skipped=[])
            examples = only(parts, "test")
        elif "train" in parts:
            warn(f"{examples.name} has rows marked train and none marked test, and all are scored")
        data = encode(examples, self.task, skip_invalid=skip_invalid)
        if data.unknown:
            warn(f"the model does not know these classes of the labels: {first_few(data.unknown)}")
        fitted_on = encode(train, self.task, skip_invalid=skip_invalid) if train else None
        remembered = TableForm.from_json(self._tuned.table).trained_on.split()
        warn_of_overlap(
            remembered or (fitted_on.fingerprints() if fitted_on else ()), data, "scored"
        )
        report = self.assess("the", data, fitted_on).report(cut)
        return report | {"skipped": [record._asdict() for record in data.skipped]}

    def outputs(self, data: Dataset) -> list[Embedding]:
        with passing_progress(len(data), "scoring") as bar:
            return list(self.stream(data.seqs, bar.update))

    def assess(
        self,
        name: str,
        data: Dataset,
        train: Dataset | None,
        predictions: list[Embedding] | None = None,
    ) -> "Assessment":
        """Without `train`, the only baseline is the best constant for these very labels."""
        # scikit-learn takes a second to import, which `predict` need not wait for.
        from ..datasets.assessment import Assessment
        from ..datasets.baselines import baseline_predictions, constant_baseline
        from ..datasets.encodings import consensus

        if train:
            baselines = baseline_predictions(self.task, train, data, consensus(train.seqs))
        else:
            baselines = constant_baseline(self.task, data, data)
        seq_lens = [self.padded_length(len(seq)) for seq in data.seqs]
        found = predictions or self.outputs(data)
        return Assessment(name, self.task, data, found, seq_lens, baselines)

    def score(self, data: Dataset) -> dict[str, Any]:
        """Return the official table by length, and the confusion matrix."""
        from ..datasets.metrics import score_by_length

        seq_lens = [self.padded_length(len(seq)) for seq in data.seqs]
        return score_by_length(self.task, data, self.outputs(data), seq_lens)
