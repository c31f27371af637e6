"""ProteinBERT as a step of a scikit-learn pipeline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from ..convert_weights import load_model
from ..files.paths import PathLike
from ..model import ProteinBERT
from ..runtime.device import select_device
from ..sequences.in_memory import Sequences, sequences_in
from ..spec.tokens import SeqLen
from .embedder import Embedder


class EmbeddingTransformer(TransformerMixin, BaseEstimator):
    """Turns sequences into vectors. It learns nothing, so no label leaks between folds.

    Args:
        weights: what `load` takes, or a loaded model, which then stays on its own device.
        layer: last, all, or a Keras layer name.
        mean_pool: whether to average a per-residue layer over the residues.
        seq_len: the padded length: auto, fit or a number.
        precision: fp32, bf16 or fp16.
        device: auto, npu, cuda or cpu.
        seq_column: the DataFrame's column of sequences, if its name is not a usual one.

    Returns:
        From `transform`, the (sequences, width) array that `embed` gives.

    Example:
        >>> pb.EmbeddingTransformer(model, mean_pool=True).fit_transform(["MKV", "ACDEF"]).shape
        (2, 128)
    """

    def __init__(
        self,
        weights: PathLike | ProteinBERT | None = None,
        *,
        layer: str = "last",
        mean_pool: bool = False,
        seq_len: SeqLen = "auto",
        precision: str = "fp32",
        device: str = "auto",
        seq_column: str | None = None,
    ) -> None:
        self.weights = weights
        self.layer = layer
        self.mean_pool = mean_pool
        self.seq_len = seq_len
        self.precision = precision
        self.device = device
        self.seq_column = seq_column

    def fit(self, X: Sequences = None, y: Any = None) -> "EmbeddingTransformer":
        """Load the weights, and check the settings."""
        if isinstance(self.weights, ProteinBERT):
            self.model_ = self.weights
        else:
            self.model_ = load_model(self.weights, select_device(str(self.device)))
        self._embedder()
        return self

    def transform(self, X: Sequences) -> NDArray[np.float32]:
        """Embed a list, array, Series or DataFrame of sequences."""
        return np.asarray(self._embedder().collect(sequences_in(X, self.seq_column)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Name the columns proteinbert0, proteinbert1 and so on."""
        return np.array([f"proteinbert{i}" for i in range(self._embedder().width)], object)

    def _embedder(self) -> Embedder:
        if not hasattr(self, "model_"):
            self.fit()
        return Embedder(
            self.model_,
            layer=self.layer,
            mean_pool=self.mean_pool,
            seq_len=self.seq_len,
            precision=self.precision,
        )
