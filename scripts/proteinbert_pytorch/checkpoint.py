"""The converted weights file (.pt): CPU tensors, the sizes, and a format version."""

import io
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .architecture import ModelConfig
from .data.files import atomic_output
from .errors import ProteinBertError, bullet_list
from .weights.arrays import Weights
from .weights.table import Array, slots

FORMAT = "proteinbert-pytorch"
FORMAT_VERSION = 1
SUFFIXES = (".pt", ".pth")


def to_state_dict(weights: Weights) -> dict[str, Tensor]:
    return {
        slot.torch_name: torch.from_numpy(slot.switch_layout(array).copy())
        for slot, array in zip(slots(weights.config), weights.arrays, strict=True)
    }


def from_state_dict(state: dict[str, Tensor], config: ModelConfig) -> list[Array]:
    """The tensors as the official list of arrays."""
    table = {slot.torch_name: slot for slot in slots(config)}
    problems = [f"{name} is missing" for name in table if name not in state]
    problems += [f"{name} is unknown" for name in state if name not in table]
    if problems:
        raise ProteinBertError(f"the tensors do not fit the sizes:\n{bullet_list(problems)}")
    return [
        slot.switch_layout(state[name].detach().cpu().float().numpy())
        for name, slot in table.items()
    ]


def write_checkpoint(weights: Weights, target: Path) -> None:
    contents = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "config": asdict(weights.config),
        "origin": weights.origin,
        "weights_sha256": weights.sha256,
        "state_dict": to_state_dict(weights),
    }
    serialized = io.BytesIO()  # torch.save would report a full disk as an internal error
    torch.save(contents, serialized)
    with atomic_output(target) as partial:
        partial.write_bytes(serialized.getbuffer())


def read_checkpoint(path: Path) -> Weights:
    try:
        return _to_weights(_load(path))
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error


def _load(path: Path) -> Any:
    # An open file, because transfer_to_npu rewrites "cuda" inside a path given to torch.load.
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ProteinBertError(
                "it holds more than tensors and plain values, so `proteinbert convert` did not "
                "write it. Nothing in it was run"
            ) from error
        except Exception as error:  # torch has no one class for a damaged archive
            raise ProteinBertError(
                "it is cut off, damaged, or a zip archive of something else. Convert again"
            ) from error


def _to_weights(contents: Any) -> Weights:
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise ProteinBertError("it is a PyTorch file, but `proteinbert convert` did not write it")
    if contents.get("format_version") != FORMAT_VERSION:
        raise ProteinBertError(
            f"it has format version {contents.get('format_version')}, and this release reads "
            f"version {FORMAT_VERSION}. Update the bundle"
        )
    try:
        config = ModelConfig(**contents["config"])
        state, sha256 = contents["state_dict"], contents["weights_sha256"]
        if config.n_blocks > len(state):
            raise ProteinBertError(f"it declares {config.n_blocks} blocks for {len(state)} tensors")
        weights = Weights(config, from_state_dict(state, config), str(contents["origin"]))
    except (KeyError, TypeError, AttributeError) as error:
        raise ProteinBertError(f"it is damaged ({error!r}). Convert again") from error
    if weights.sha256 != sha256:
        raise ProteinBertError(
            "its values no longer match their stored SHA-256: it is damaged or was edited. "
            "Convert again"
        )
    return weights
