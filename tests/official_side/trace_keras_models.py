"""Traces Keras models of several styles, and saves their inputs, weights and outputs beside."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))

from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.tracing import trace_keras

L = keras.layers
random = np.random.default_rng(0)
PICTURES = random.normal(size=(4, 16, 16, 3))


def images():
    """The image is 8 by 8 with 8 channels at one point, so that shapes give no layout away."""
    layers = [
        L.Conv2D(8, 3, strides=2, padding="same", activation="relu", name="stem"),
        L.Conv2D(8, 3, padding="same", dilation_rate=2, name="dilated"),
        L.BatchNormalization(name="norm"),
        L.LeakyReLU(0.2, name="leaky"),
        L.DepthwiseConv2D(3, padding="same", depth_multiplier=2, activation="elu", name="depth"),
        L.AveragePooling2D(name="pool"),
        L.Flatten(name="flatten"),
        L.Dropout(0.25, name="drop"),
        L.Dense(12, activation="gelu", name="hidden"),
        L.Dense(12, name="square"),
        L.Dense(5, activation="softmax", name="classes"),
    ]
    return keras.Sequential([L.Input((16, 16, 3)), *layers]), [PICTURES]


def text():
    """It has two inputs and outputs, a shared layer, a nested model and a residual sum."""
    tokens, extra = L.Input((10,), dtype="int32"), L.Input((3,))
    x = L.Embedding(20, 6, name="embed")(tokens)
    x = L.LayerNormalization(name="norm")(x + L.Conv1D(6, 4, padding="causal", name="causal")(x))
    shared = L.Dense(6, activation="tanh", name="shared")
    x = shared(shared(x))
    inner = [L.Dense(9, name="up"), L.Activation("gelu", name="act"), L.Dense(6, name="down")]
    x = L.Add(name="sum")([x, keras.Sequential(inner, name="block")(x)])
    joined = L.Concatenate()([L.GlobalAveragePooling1D()(x), L.Dense(4, name="side")(extra)])
    outputs = [L.Dense(2, name="mean")(joined), L.Dense(2, name="spread")(joined)]
    inputs = [random.integers(20, size=(3, 10)), random.normal(size=(3, 3))]
    return keras.Model([tokens, extra], outputs), inputs


class Subclassed(keras.Model):
    """Its activations and its sum are bare functions, inside a tf.function."""

    def __init__(self, always_training=False):
        super().__init__()
        self.always_training = always_training
        self.pad, self.conv = L.ZeroPadding1D(1), L.Conv1D(4, 3, name="conv")
        self.norm, self.pool = L.BatchNormalization(epsilon=1e-5, name="norm"), L.MaxPooling1D()
        self.head = L.Dense(3, name="head")

    @tf.function
    def call(self, x):
        y = self.norm(self.conv(self.pad(x)), training=self.always_training)
        flat = tf.reshape(self.pool(tf.nn.relu(y)), (len(x), -1))
        return tf.nn.silu(self.head(tf.concat([flat, x[:, 0]], 1)))


def compound():
    """PyTorch splits these layers, or lays out their weights, in other ways."""
    given = L.Input((7, 4))
    x = L.SeparableConv1D(8, 3, padding="same", activation="relu", name="separable")(given)
    x = L.MultiHeadAttention(2, 4, name="attention")(x, x)
    output = L.Dense(2, name="head")(L.LSTM(5, name="lstm")(x))
    return keras.Model(given, output), [random.normal(size=(3, 7, 4))]


def in_half_precision(build):
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        return build()
    finally:
        keras.mixed_precision.set_global_policy("float32")


def state_of(model):
    attributes = [{n: id(vars(x).get(n)) for n in ("call", "activation")} for x in model.layers]
    return attributes, [w.tolist() for w in model.get_weights()], tf.config.functions_run_eagerly()


signal = [random.normal(size=(5, 6, 2))]
models = {
    "images": images(),
    "text": text(),
    "subclassed": (Subclassed(), signal),
    "training": (Subclassed(always_training=True), signal),
    "compound": compound(),
    "mixed": in_half_precision(images),
}
report = {}
tf.config.run_functions_eagerly(True)
for name, (model, inputs) in models.items():
    given = inputs if len(inputs) > 1 else inputs[0]
    model(given)
    seeded = np.random.default_rng(1)
    for variable in model.weights:
        values = seeded.normal(size=variable.shape) * 0.3
        is_positive = "variance" in variable.name or "gamma" in variable.name
        variable.assign((np.abs(values) + 0.3 if is_positive else values).astype("float32"))
    tf.config.run_functions_eagerly(False)
    before = state_of(model)
    trace_keras(model, given, f"{name}.npz")
    report[name] = state_of(model) == before
    tf.config.run_functions_eagerly(True)
    weights = {"/".join(w.name[:-2].split("/")[-2:]): w.numpy() for w in model.weights}
    outputs = {f"y{n}": y.numpy() for n, y in enumerate(tf.nest.flatten(model(given)))}
    np.savez(
        f"{name}_parts.npz", **weights, **outputs, **{f"x{n}": x for n, x in enumerate(inputs)}
    )

for name, model in {"unbuilt": Subclassed(), "function": len}.items():
    try:
        trace_keras(model, signal[0], "refused.npz")
    except ProteinBertError as error:
        report[name] = str(error)
print(json.dumps(report | {"imported_torch": "torch" in sys.modules}))
