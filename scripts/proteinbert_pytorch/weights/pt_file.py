"""The converted or fine-tuned weights file (.pt): CPU tensors, the sizes, and a format version."""

import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import ProteinBertError
from ..files.formats import CUSTOM_MODEL, WEIGHTS, check_version, stamp
from ..files.outputs import atomic_output
from ..model import ProteinBERT, TunedProteinBERT
from ..spec.architecture import ModelConfig
from ..spec.head import Array, Head
from .arrays import MAX_PARAMETERS, Weights
from .state import describe, from_description, from_state, to_state
from .torch_archive import read_archive

SUFFIXES = (".pt", ".pth")


class WithoutDrawing(TorchFunctionMode):
    """Builds layers without their random start, which is slow and moves the caller's seed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("uniform_", "normal_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))


def blank_model(config: ModelConfig, head: Head | None) -> ProteinBERT:
    """Build a model whose values are still to be loaded."""
    with WithoutDrawing():
        return TunedProteinBERT(config, head) if head else ProteinBERT(config)


def to_state_dict(weights: Weights) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in to_state(weights).items()}


def from_model(model: ProteinBERT, origin: str) -> Weights:
    """Take the values that the model holds now, in Keras's order and layout."""
    about_head = None
    if isinstance(model, TunedProteinBERT):
        about_head = model.task, model.reads, model.first_seq_len, model.table
    return from_state(_arrays(model.state_dict()), model.config, origin, about_head, model.absent)


def write_checkpoint(weights: Weights, target: Path) -> None:
    contents = {**stamp(WEIGHTS), **describe(weights), "state_dict": to_state_dict(weights)}
    save_plain(contents, target)


def read_checkpoint(path: Path) -> Weights:
    try:
        contents = load_plain(path, WEIGHTS)
        return from_description(contents, _arrays(contents.get("state_dict")))
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error


def save_plain(contents: dict[str, Any], target: Path) -> None:
    serialized = io.BytesIO()  # torch.save would report a full disk as an internal error
    torch.save(contents, serialized)
    with atomic_output(target) as partial:
        partial.write_bytes(serialized.getbuffer())


def load_plain(path: Path, format_name: str) -> dict[str, Any]:
    """Read the tensors and plain values in a file of that format."""
    contents = read_archive(path)
    if not isinstance(contents, dict):
        contents = {}
    found = contents.get("format")
    if found == CUSTOM_MODEL != format_name:
        raise ProteinBertError(
            "it has layers of your own, so only `load` in Python opens it. For the commands, save "
            "a model with no added layers, or with a head from `add_head`"
        )
    if found != format_name:
        raise ProteinBertError(
            f"its format is {found}, not {format_name}"
            if found
            else "it is a PyTorch file, but this bundle did not write it"
        )
    check_version(format_name, contents.get("format_version"))
    return contents


def _arrays(state: object) -> dict[str, Array]:
    if not isinstance(state, dict) or not all(isinstance(x, Tensor) for x in state.values()):
        raise ProteinBertError("it is damaged: it has no table of tensors")
    if (declared := sum(tensor.numel() for tensor in state.values())) > MAX_PARAMETERS:
        raise ProteinBertError(f"it declares {declared} values; the limit is {MAX_PARAMETERS}")
    return {name: tensor.detach().cpu().float().numpy() for name, tensor in state.items()}
