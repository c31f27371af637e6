"""Converts BERT from PyTorch to TensorFlow, and records both sides for `proteinbert compare`."""

import importlib.util
import sys

from ..errors import ProteinBertError


def require(environment: str, *libraries: str) -> None:
    """Refuse to start without the libraries, which a plain set-up does not install."""
    if absent := [name for name in libraries if importlib.util.find_spec(name) is None]:
        raise ProteinBertError(
            f"{sys.executable} lacks {', '.join(absent)}. "
            f"Run `bash setup.sh --bert`, and use {environment}/bin/python"
        )
