"""The network's vocabulary, its sizes, and its layers under their Keras names. Needs no library."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cache
from typing import Literal

from ..errors import ProteinBertError

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTUVWXY"
OTHER, START, END, PAD = range(len(AMINO_ACIDS), len(AMINO_ACIDS) + 4)
VOCAB_SIZE = PAD + 1
ADDED_TOKENS = 2  # START and END
FIRST_AUTO_SEQ_LEN = 512  # the shortest padded length that the original evaluates at

TOKEN_NOISE = 0.05  # the share of positions, padding included, that pretraining replaces
LAYER_NORM_EPSILON = 1e-3  # Keras's default; PyTorch's is 1e-5
_MAX_DILATION = 1000  # no array's size bounds it


@dataclass(frozen=True)
class ModelConfig:
    """The network's sizes. The defaults are the published model's.

    Args:
        n_annotations: the number of GO annotations, in and out.
        d_seq: the width of each position's vector.
        d_global: the width of the protein's vector.
        n_blocks: the number of blocks.
        n_heads: the attention heads per block.
        d_key: the width of a head's keys.
        kernel_size: the width of both convolutions.
        dilation: the wide convolution's step.

    Example:
        >>> len(pb.ProteinBERT(pb.ModelConfig(n_annotations=10, n_blocks=2)).blocks)
        2
    """

    n_annotations: int = 8943
    d_seq: int = 128
    d_global: int = 512
    n_blocks: int = 6
    n_heads: int = 4
    d_key: int = 64
    kernel_size: int = 9
    dilation: int = 5

    def __post_init__(self) -> None:
        for name, size in asdict(self).items():
            if not isinstance(size, int) or size < 1:
                raise ProteinBertError(f"{name} must be a positive whole number, not {size!r}")
        if self.dilation > _MAX_DILATION:
            raise ProteinBertError(f"the dilation is {self.dilation}; the limit is {_MAX_DILATION}")
        if self.d_global % self.n_heads:
            raise ProteinBertError(
                f"d_global ({self.d_global}) must be a multiple of n_heads ({self.n_heads})"
            )

    @property
    def d_value(self) -> int:
        return self.d_global // self.n_heads

    @property
    def reach(self) -> int:
        """How many positions one block sees to either side."""
        return ((self.kernel_size - 1) * self.dilation + 1) // 2

    @property
    def fold_positions(self) -> int:
        """The most positions that folded padding adds to a row."""
        return 1 + 2 * self.reach * self.n_blocks


LayerKind = Literal["embedding", "dense", "conv", "norm", "attention", "add"]


@dataclass(frozen=True)
class Layer:
    name: str  # as in Keras
    kind: LayerKind
    per_residue: bool  # one vector a position, rather than one a protein
    width: int
    input_width: int

    @property
    def module(self) -> str:
        """Its path in the PyTorch model: narrow-conv-block1 is blocks.0.narrow_conv."""
        stem, _, block = self.name.partition("-block")
        attribute = stem.replace("-", "_")
        return f"blocks.{int(block) - 1}.{attribute}" if block else attribute


@cache
def layers(config: ModelConfig) -> dict[str, Layer]:
    """Every layer that computes something, in the order of the official weight list."""
    d_seq, d_global = config.d_seq, config.d_global
    table = [
        Layer("dense-global-input", "dense", False, d_global, config.n_annotations),
        Layer("embedding-seq-input", "embedding", True, d_seq, VOCAB_SIZE),
    ]
    for n in range(1, config.n_blocks + 1):
        table += [
            Layer(f"global-to-seq-dense-block{n}", "dense", False, d_seq, d_global),
            Layer(f"narrow-conv-block{n}", "conv", True, d_seq, d_seq),
            Layer(f"wide-conv-block{n}", "conv", True, d_seq, d_seq),
            Layer(f"seq-merge1-block{n}", "add", True, d_seq, d_seq),
            Layer(f"seq-merge1-norm-block{n}", "norm", True, d_seq, d_seq),
            Layer(f"seq-dense-block{n}", "dense", True, d_seq, d_seq),
            Layer(f"seq-merge2-block{n}", "add", True, d_seq, d_seq),
            Layer(f"seq-merge2-norm-block{n}", "norm", True, d_seq, d_seq),
            Layer(f"global-dense1-block{n}", "dense", False, d_global, d_global),
            Layer(f"global-attention-block{n}", "attention", False, d_global, d_seq),
            Layer(f"global-merge1-block{n}", "add", False, d_global, d_global),
            Layer(f"global-merge1-norm-block{n}", "norm", False, d_global, d_global),
            Layer(f"global-dense2-block{n}", "dense", False, d_global, d_global),
            Layer(f"global-merge2-block{n}", "add", False, d_global, d_global),
            Layer(f"global-merge2-norm-block{n}", "norm", False, d_global, d_global),
        ]
    table += [
        Layer("output-seq", "dense", True, VOCAB_SIZE, d_seq),
        Layer("output-annotations", "dense", False, config.n_annotations, d_global),
    ]
    return {layer.name: layer for layer in table}


def weighted_layers(config: ModelConfig) -> list[Layer]:
    return [layer for layer in layers(config).values() if layer.kind != "add"]


def layers_under(config: ModelConfig, outputs: list[Layer]) -> list[str]:
    """List the layers that a head on `outputs` depends on. Keras drops the others."""
    if not outputs[0].per_residue:
        return [name for name in layers(config) if name != "output-seq"]
    names = list(layers(config))
    return [*names[: names.index(f"global-dense1-block{config.n_blocks}")], "output-seq"]


def unusable_layers(config: ModelConfig, absent: Collection[str]) -> set[str]:
    """The absent layers, and those that read them. Only the last few can be absent."""
    names = [name for name in layers(config) if name != "output-seq"]
    first = min((names.index(name) for name in absent if name in names), default=len(names))
    return {*absent, *names[first:]}


def find_layer(config: ModelConfig, name: str) -> Layer:
    table = layers(config)
    if name not in table:
        patterns = dict.fromkeys(known.rstrip("0123456789") for known in table)
        known = ", ".join(pattern.replace("-block", "-blockN") for pattern in patterns)
        raise ProteinBertError(
            f"no layer is called {name!r}. The layers, for N from 1 to {config.n_blocks}: {known}"
        )
    return table[name]


def select_layers(config: ModelConfig, choice: str, per_residue: bool) -> list[Layer]:
    """The layers that `last`, `all` or a Keras name stands for, in the order they are joined."""
    track = [layer for layer in layers(config).values() if layer.per_residue == per_residue]
    norms = [layer for layer in track if layer.kind == "norm"]
    if choice == "last":
        return norms[-1:]
    if choice == "all":
        # As get_model_with_hidden_layers_as_outputs, which leaves the token embedding out.
        return [*norms, track[-1]] if per_residue else [track[0], *norms, track[-1]]
    layer = find_layer(config, choice)
    if layer.per_residue and not per_residue:
        raise ProteinBertError(
            f"{choice} has one vector a residue: add --per-residue, or --mean-pool to average them"
        )
    if per_residue and not layer.per_residue:
        raise ProteinBertError(
            f"{choice} has one vector a protein: leave out --per-residue and --mean-pool"
        )
    return [layer]


def first_doubling(start: int, n_tokens: int) -> int:
    """Double a padded length until it holds that many tokens, as the original's evaluation does."""
    while start < n_tokens:
        start *= 2
    return start
