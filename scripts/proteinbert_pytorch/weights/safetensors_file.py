"""Weights as a safetensors file, whose tensors are the state dict of model.py's network."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import ProteinBertError
from ..files.formats import SAFETENSORS, check_version, stamp
from ..files.outputs import atomic_output
from .arrays import Weights
from .state import describe, from_description, to_state

_AS_JSON = ("format_version", "config", "head", "absent")


def as_metadata(format_name: str, weights: Weights) -> dict[str, str]:
    """Describe the weights for a format whose metadata is text alone."""
    about = stamp(format_name) | describe(weights)
    return {
        key: json.dumps(value) if key in _AS_JSON else str(value) for key, value in about.items()
    }


def write_safetensors(weights: Weights, target: Path) -> None:
    with atomic_output(target) as partial:
        partial.write_bytes(save(to_state(weights), as_metadata(SAFETENSORS, weights)))


def read_safetensors(path: Path) -> Weights:
    with _opened(path) as file:
        stored = file.metadata() or {}
        if stored.get("format") != SAFETENSORS:
            raise ProteinBertError("it is a safetensors file, but this bundle did not write it")
        about = {key: json.loads(x) if key in _AS_JSON else x for key, x in stored.items()}
        check_version(SAFETENSORS, about.get("format_version"))
        names = file.keys()
        if any(file.get_slice(name).get_dtype() != "F32" for name in names):
            raise ProteinBertError("its tensors are no longer float32: it was edited")
        return from_description(about, {name: file.get_tensor(name) for name in names})


def stored_table(path: Path) -> str | None:
    """Read what the model remembers of its table, without its tensors."""
    with _opened(path) as file:
        return (file.metadata() or {}).get("table")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except (SafetensorError, json.JSONDecodeError) as error:
        raise ProteinBertError(f"cannot use {path}: it is cut off or damaged ({error})") from error
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error
