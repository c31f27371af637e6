"""Runs a fine-tuned model's head over clean sequences."""

from typing import Any

from torch import Tensor

from ..datasets.examples import Examples
from ..datasets.labels import Dataset, encode
from ..errors import ProteinBertError, first_few, warn
from ..model import ProteinBERT, TunedProteinBERT
from ..runtime.distributed import ALONE, World
from ..runtime.progress import passing_progress
from ..spec.architecture import first_doubling
from ..spec.tokens import SeqLen
from .embedder import Embedder


class Predictor(Embedder):
    """Streams (outputs,) a protein, or (residues, outputs)."""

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

    def evaluate(self, examples: Examples, skip_invalid: bool = False) -> dict[str, Any]:
        """Score labelled examples, and list those that were skipped."""
        data = encode(examples, self.task, skip_invalid=skip_invalid)
        if data.unknown:
            warn(f"the model does not know these classes of the labels: {first_few(data.unknown)}")
        return self.score(data) | {"skipped": [record._asdict() for record in data.skipped]}

    def score(self, data: Dataset, name: str = "the") -> dict[str, Any]:
        """Return the official table by length, and the confusion matrix."""
        from ..datasets.metrics import score_by_length

        with passing_progress(len(data), "scoring") as bar:
            predictions = list(self.stream(data.seqs, bar.update))
        seq_lens = [self.padded_length(len(seq)) for seq in data.seqs]
        return score_by_length(self.task, data, predictions, seq_lens, name)
