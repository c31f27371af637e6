"""ProteinBERT with a task's head on top."""

import torch
from torch import Tensor, nn

from .architecture import ModelConfig
from .model import ProteinBERT
from .weights.head import Head


class TunedProteinBERT(ProteinBERT):
    """Still a ProteinBERT, so whatever takes the pretrained model takes this one."""

    def __init__(self, config: ModelConfig, head: Head) -> None:
        super().__init__(config)
        self.task, self.reads, self.first_seq_len = head.task, head.reads, head.seq_len
        self.head = nn.Linear(*head.kernel.shape)
        self._feature_names = [layer.name for layer in head.layers(config)]

    def features(self, tokens: Tensor, seq_len: int) -> Tensor:
        """What the head reads: (B, width), or (B, L, width) over the positions of `tokens`."""
        layers, _ = self.encode(
            tokens, seq_len=seq_len, layers=self._feature_names, keep_padding=False
        )
        return torch.cat([output.float() for output in layers.values()], dim=-1)

    def predictions(self, features: Tensor) -> Tensor:
        """Probabilities or, for a numeric task, values."""
        logits = self.head(features)
        if self.task.kind == "numeric":
            return logits
        return logits.softmax(dim=-1) if self.task.kind == "categorical" else logits.sigmoid()
