"""ProteinBERT for PyTorch. The functions import torch on first use, so that the TensorFlow
side, which has no torch, can import the rest.
"""

import sys
from typing import TYPE_CHECKING, Any

from ._moved import MovedModules
from .errors import ProteinBertError

if TYPE_CHECKING:
    from .inference import embed, evaluate, load, predict

__all__ = ["ProteinBertError", "embed", "evaluate", "load", "predict"]

sys.meta_path.insert(0, MovedModules())


def __getattr__(name: str) -> Any:
    if name in __all__:
        from . import inference

        return getattr(inference, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
