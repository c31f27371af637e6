"""This port as one side of a comparison."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from numpy.typing import NDArray

from ..convert_weights import build_model, read_weights
from ..embedding.embedder import Embedder
from ..files.paths import PathLike
from ..model import Encoding
from ..runtime.device import check_precision, computed_precision, computing_in, select_device
from ..spec.architecture import ADDED_TOKENS
from ..spec.tokens import SeqLen, tokenize_seqs
from ..weights.pt_file import from_model


class Port:
    framework = "PyTorch"

    def __init__(
        self, source: PathLike | None, device: str = "auto", precision: str = "fp32"
    ) -> None:
        self._asked_for, self.device = precision, select_device(device, announce=True)
        check_precision(precision, self.device)
        self.precision = computed_precision(precision, self.device)
        self.weights = read_weights(source)
        self._model = build_model(self.weights).to(self.device)

    def held_arrays(self) -> dict[str, NDArray[Any]]:
        return from_model(self._model, self.weights.origin).named()

    def tokens(self, seq: str, seq_len: int) -> NDArray[Any]:
        return tokenize_seqs([seq], seq_len).ravel()

    def layer_outputs(self, seq: str, seq_len: int, names: list[str]) -> dict[str, NDArray[Any]]:
        layers = self._encode(seq, seq_len, layers=names).layers
        return {name: output[0].float().cpu().numpy() for name, output in layers.items()}

    def heads(self, seq: str, seq_len: int) -> NDArray[Any]:
        attention = self._encode(seq, seq_len, attention=True).attention
        assert attention is not None
        return attention[0].float().cpu().numpy()

    def embed_all(
        self, seqs: Iterable[str], seq_len: SeqLen, per_residue: bool
    ) -> Iterator[NDArray[Any]]:
        return Embedder(
            self._model,
            layer="all",
            per_residue=per_residue,
            seq_len=seq_len,
            precision=self._asked_for,
        ).stream(seqs)

    def _encode(self, seq: str, seq_len: int, **wanted: Any) -> Encoding:
        """Folded, because that is the path that every command takes."""
        tokens = torch.from_numpy(tokenize_seqs([seq], len(seq) + ADDED_TOKENS)).long()
        with torch.no_grad(), computing_in(self._asked_for, self.device):
            return self._model.encode(tokens.to(self.device), seq_len=seq_len, **wanted)
