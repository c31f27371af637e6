"""The original model, loaded, tokenized and run by the official package itself."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..files.paths import PathLike
from ..spec.tokens import SeqLen, padded_length
from ..weights.export import official_sizes, write_official
from ..weights.match_shapes import Hints
from ..weights.tensorflow_files import read_official

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # read when TensorFlow is imported

import tensorflow as tf
from proteinbert import load_pretrained_model_from_dump
from proteinbert.conv_and_global_attention_model import (
    create_model,
    get_model_with_hidden_layers_as_outputs,
)


class Official:
    framework, precision = "TensorFlow", "fp32"

    def __init__(self, source: PathLike | None, dilation: int | None = None) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(False)
        self.weights = read_official(source, Hints(dilation))
        self.weights.announce()
        # The official loader runs whatever a pickle names, so it gets a copy of the arrays alone.
        with tempfile.TemporaryDirectory() as folder:
            dump = Path(folder, "weights.pkl")
            write_official(replace(self.weights, absent=()), dump)
            self.generator, self.encoder = load_pretrained_model_from_dump(
                str(dump),
                create_model,
                create_model_kwargs=official_sizes(self.weights.config),
                optimizer_class=tf.keras.optimizers.legacy.Adam,
            )
        self._models: dict[int, Any] = {}

    def model(self, seq_len: int) -> Any:
        """A Keras model has its length built in."""
        if seq_len not in self._models:
            self._models[seq_len] = self.generator.create_model(seq_len, compile=False)
        return self._models[seq_len]

    def encode(self, seqs: list[str], seq_len: int) -> list[NDArray[Any]]:
        """Tokens, and annotations that are all zero."""
        return list(self.encoder.encode_X(seqs, seq_len))

    def layer_model(self, seq_len: int, names: list[str]) -> Any:
        """Make a Keras model from the inputs to these layers, by name."""
        model = self.model(seq_len)
        return tf.keras.Model(model.inputs, {name: model.get_layer(name).output for name in names})

    def hidden_layers(self, inputs: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]]:
        """All hidden layers, per position and per protein."""
        model = get_model_with_hidden_layers_as_outputs(self.model(inputs[0].shape[1]))
        per_position, per_protein = model(inputs)
        return per_position.numpy(), per_protein.numpy()

    def attention(self, inputs: list[NDArray[Any]]) -> NDArray[Any]:
        """(proteins, blocks, heads, positions)."""
        n_proteins, seq_len = inputs[0].shape
        model = self.model(seq_len)
        layers = [layer for layer in model.layers if hasattr(layer, "calculate_attention")]
        layer_inputs = tf.keras.Model(model.inputs, [layer.input for layer in layers])(inputs)
        # Keras unwraps a list of one, so pair the inputs up again.
        flat = tf.nest.flatten(layer_inputs)
        heads = [
            layer.calculate_attention(pair).numpy().reshape(n_proteins, -1, seq_len)
            for layer, pair in zip(layers, zip(flat[::2], flat[1::2], strict=True), strict=True)
        ]
        return np.stack(heads, axis=1)

    def held_arrays(self) -> dict[str, NDArray[Any]]:
        variables = self.model(self.weights.first_seq_len).weights
        arrays = {variable.name.removesuffix(":0"): variable.numpy() for variable in variables}
        return self.weights.named() | arrays  # a head is not part of this model

    def tokens(self, seq: str, seq_len: int) -> NDArray[Any]:
        return self.encode([seq], seq_len)[0].ravel()

    def layer_outputs(self, seq: str, seq_len: int, names: list[str]) -> dict[str, NDArray[Any]]:
        outputs = self.layer_model(seq_len, names)(self.encode([seq], seq_len))
        return {name: outputs[name].numpy()[0] for name in names}

    def heads(self, seq: str, seq_len: int) -> NDArray[Any]:
        return np.asarray(self.attention(self.encode([seq], seq_len))[0])

    def embed_all(
        self, seqs: Iterable[str], seq_len: SeqLen, per_residue: bool
    ) -> Iterator[NDArray[Any]]:
        for seq in seqs:
            length = padded_length(len(seq), seq_len, self.weights.first_seq_len)
            per_position, per_protein = self.hidden_layers(self.encode([seq], length))
            yield per_position[0, 1 : len(seq) + 1] if per_residue else per_protein[0]
