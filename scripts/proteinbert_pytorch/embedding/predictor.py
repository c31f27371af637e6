"""Runs a fine-tuned model's head over clean sequences."""

from typing import Any

from torch import Tensor

from ..datasets.labels import Dataset
from ..errors import ProteinBertError
from ..model import ProteinBERT, TunedProteinBERT
from ..runtime.distributed import ALONE, World
from ..runtime.progress import passing_progress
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

    def _finish(self, features: Tensor) -> Tensor:
        return self._tuned.predictions(features)

    def score(self, data: Dataset) -> dict[str, Any]:
        """The official table by length, and the confusion matrix."""
        from ..datasets.metrics import score_by_length

        with passing_progress(len(data), "scoring") as bar:
            predictions = list(self.stream(data.seqs, bar.update))
        seq_lens = [self.padded_length(len(seq)) for seq in data.seqs]
        return score_by_length(self.task, data, predictions, seq_lens)
