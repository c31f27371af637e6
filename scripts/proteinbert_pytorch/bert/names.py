"""The one table between BERT's layers in transformers and in Google's code."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_HIDDEN, _WIDE = "hidden_size", "intermediate_size"
# PyTorch's module, Google's scope, the kind, and the sizes of Google's main array.
_EMBEDDINGS = (
    ("word_embeddings", "word_embeddings", "embedding", ("vocab_size", _HIDDEN)),
    ("token_type_embeddings", "token_type_embeddings", "embedding", ("type_vocab_size", _HIDDEN)),
    (
        "position_embeddings",
        "position_embeddings",
        "embedding",
        ("max_position_embeddings", _HIDDEN),
    ),
    ("LayerNorm", "LayerNorm", "layer_norm", (_HIDDEN,)),
)
_BLOCK = (
    ("attention.self.query", "attention/self/query", "dense", (_HIDDEN, _HIDDEN)),
    ("attention.self.key", "attention/self/key", "dense", (_HIDDEN, _HIDDEN)),
    ("attention.self.value", "attention/self/value", "dense", (_HIDDEN, _HIDDEN)),
    ("attention.output.dense", "attention/output/dense", "dense", (_HIDDEN, _HIDDEN)),
    ("attention.output.LayerNorm", "attention/output/LayerNorm", "layer_norm", (_HIDDEN,)),
    ("intermediate.dense", "intermediate/dense", "dense", (_HIDDEN, _WIDE)),
    ("output.dense", "output/dense", "dense", (_WIDE, _HIDDEN)),
    ("output.LayerNorm", "output/LayerNorm", "layer_norm", (_HIDDEN,)),
)
_POOLER = (("dense", "dense", "dense", (_HIDDEN, _HIDDEN)),)
# By kind: an array's role, and the end of its name in PyTorch and in Google's code.
_ARRAYS = {
    "embedding": (("embeddings", ".weight", ""),),
    "dense": (("kernel", ".weight", "/kernel"), ("bias", ".bias", "/bias")),
    "layer_norm": (("gamma", ".weight", "/gamma"), ("beta", ".bias", "/beta")),
}
_OLD_ENDINGS = {"gamma": "weight", "beta": "bias"}

POOLER = "bert/pooler/dense"


class Variable(NamedTuple):
    role: str
    torch_name: str
    google_name: str
    shape: tuple[int, ...]  # in Google's code

    @property
    def is_transposed(self) -> bool:
        return self.role == "kernel"


class Layer(NamedTuple):
    module: str
    scope: str
    kind: str
    variables: list[Variable]


def layers(config: Mapping[str, Any], with_pooler: bool) -> Iterator[Layer]:
    """Yield the layers that have weights, in the order in which they run."""
    groups: list[tuple[str, str, Any]] = [("embeddings", "embeddings", _EMBEDDINGS)]
    for n in range(config["num_hidden_layers"]):
        groups.append((f"encoder.layer.{n}", f"encoder/layer_{n}", _BLOCK))
    if with_pooler:
        groups.append(("pooler", "pooler", _POOLER))
    for parent, parent_scope, rows in groups:
        for child, child_scope, kind, sizes in rows:
            module, scope = f"{parent}.{child}", f"bert/{parent_scope}/{child_scope}"
            shape = tuple(config[size] for size in sizes)
            variables = [
                Variable(
                    role, module + ours, scope + theirs, shape[-1:] if role == "bias" else shape
                )
                for role, ours, theirs in _ARRAYS[kind]
            ]
            yield Layer(module, scope, kind, variables)


def current_name(stored: str) -> str:
    """Give a stored array the name that it has in today's BertModel."""
    module, dot, ending = stored.removeprefix("bert.").rpartition(".")
    return module + dot + _OLD_ENDINGS.get(ending, ending)
