"""ProteinBERT for PyTorch. references/python-api.md describes these names.

Each is imported when it is first used, so that the TensorFlow side, which has no torch, can
import the rest of the package.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from ._moved import MOVED, MovedModules
from .errors import ProteinBertError, ProteinBertWarning
from .runtime.host import prepare_for_torch

if TYPE_CHECKING:
    from .embedding.sklearn_transformer import EmbeddingTransformer
    from .inference import add_head, attention, embed, evaluate, load, predict, save, scan_mutations
    from .model import ProteinBERT
    from .parity.compare import compare
    from .spec.architecture import ModelConfig
    from .spec.tokens import tokenize_seqs

__version__ = "0.2.0"
__all__ = [
    "EmbeddingTransformer",
    "ModelConfig",
    "ProteinBERT",
    "ProteinBertError",
    "ProteinBertWarning",
    "add_head",
    "attention",
    "compare",
    "embed",
    "evaluate",
    "load",
    "predict",
    "save",
    "scan_mutations",
    "tokenize_seqs",
]

_NOT_IN_INFERENCE = {
    "EmbeddingTransformer": "embedding.sklearn_transformer",
    "ModelConfig": "spec.architecture",
    "ProteinBERT": "model",
    "compare": "parity.compare",
    "tokenize_seqs": "spec.tokens",
}

sys.meta_path.insert(0, MovedModules())
prepare_for_torch()


def __getattr__(name: str) -> Any:
    if name in __all__:
        home = _NOT_IN_INFERENCE.get(name, "inference")
        return getattr(importlib.import_module(f".{home}", __name__), name)
    if name in MOVED:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
