"""The one table of weights: Keras name and layout on one side, PyTorch's on the other."""

from dataclasses import dataclass

from ..spec.architecture import Layer, ModelConfig, layers
from ..spec.head import Array


@dataclass(frozen=True)
class Slot:
    """The place of one array."""

    layer: Layer
    variable: str  # Keras's name for it within the layer
    shape: tuple[int, ...]  # in Keras

    @property
    def keras_name(self) -> str:
        return f"{self.layer.name}/{self.variable}"

    @property
    def torch_name(self) -> str:
        renamed = {"kernel": "weight", "embeddings": "weight", "gamma": "weight", "beta": "bias"}
        return f"{self.layer.module}.{renamed.get(self.variable, self.variable)}"

    def switch_layout(self, array: Array) -> Array:
        """Keras's layout to PyTorch's, or back: kernels have their axes in reverse order."""
        return array.T if self.variable == "kernel" else array


def slots(config: ModelConfig) -> list[Slot]:
    """Every weight, in the order of the official list."""
    return [
        Slot(layer, variable, shape)
        for layer in layers(config).values()
        for variable, shape in _shapes(layer, config).items()
    ]


def _shapes(layer: Layer, config: ModelConfig) -> dict[str, tuple[int, ...]]:
    d_in, d_out = layer.input_width, layer.width
    match layer.kind:
        case "embedding":
            return {"embeddings": (d_in, d_out)}
        case "dense":
            return {"kernel": (d_in, d_out), "bias": (d_out,)}
        case "conv":
            return {"kernel": (config.kernel_size, d_in, d_out), "bias": (d_out,)}
        case "norm":
            return {"gamma": (d_out,), "beta": (d_out,)}
        case "attention":
            return {
                "Wq": (config.n_heads, config.d_global, config.d_key),
                "Wk": (config.n_heads, config.d_seq, config.d_key),
                "Wv": (config.n_heads, config.d_seq, config.d_value),
            }
        case "add":
            return {}
