"""The converted or fine-tuned weights file (.pt): CPU tensors, the sizes, and a format version."""

import io
import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import ProteinBertError, bullet_list
from ..files.formats import CUSTOM_MODEL, VERSIONS, WEIGHTS, stamp
from ..files.outputs import atomic_output
from ..model import ProteinBERT, TunedProteinBERT
from ..spec.architecture import ModelConfig
from ..spec.head import Head
from ..spec.tasks import Task
from .arrays import MAX_PARAMETERS, Weights
from .name_map import slots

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
    arrays = {
        slot.torch_name: slot.switch_layout(array)
        for slot, array in zip(slots(weights.config), weights.arrays, strict=True)
    }
    if weights.head:
        arrays |= {"head.weight": weights.head.kernel.T, "head.bias": weights.head.bias}
    return {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}


def from_model(model: ProteinBERT, origin: str) -> Weights:
    """Take the values that the model holds now, in Keras's order and layout."""
    about_head = None
    if isinstance(model, TunedProteinBERT):
        about_head = model.task, model.reads, model.first_seq_len, model.table
    return _from_state_dict(model.state_dict(), model.config, origin, about_head, model.absent)


def write_checkpoint(weights: Weights, target: Path) -> None:
    head = weights.head
    contents = {
        **stamp(WEIGHTS),
        **({"table": head.table} if head and head.table else {}),
        "config": asdict(weights.config),
        "head": head and {"task": asdict(head.task), "reads": head.reads, "seq_len": head.seq_len},
        "absent": list(weights.absent),
        "origin": weights.origin,
        "weights_sha256": weights.sha256,
        "state_dict": to_state_dict(weights),
    }
    save_plain(contents, target)


def read_checkpoint(path: Path) -> Weights:
    try:
        return _to_weights(load_plain(path, WEIGHTS))
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error


def save_plain(contents: dict[str, Any], target: Path) -> None:
    serialized = io.BytesIO()  # torch.save would report a full disk as an internal error
    torch.save(contents, serialized)
    with atomic_output(target) as partial:
        partial.write_bytes(serialized.getbuffer())


def load_plain(path: Path, format_name: str) -> dict[str, Any]:
    """Read the tensors and plain values in a file of that format."""
    # An open file, because transfer_to_npu rewrites "cuda" inside a path given to torch.load.
    with path.open("rb") as file:
        try:
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ProteinBertError(
                "it holds more than tensors and plain values, so this bundle did not write it. "
                "Nothing in it was run"
            ) from error
        except Exception as error:  # torch has no one class for a damaged archive
            raise ProteinBertError(
                "it is cut off, damaged, or a zip archive of something else"
            ) from error
    found = contents.get("format") if isinstance(contents, dict) else None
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
    if contents.get("format_version") not in range(1, (version := VERSIONS[format_name]) + 1):
        raise ProteinBertError(
            f"it has format version {contents.get('format_version')}, and this release reads "
            f"up to version {version}. Update the bundle"
        )
    return dict(contents)


def _to_weights(contents: dict[str, Any]) -> Weights:
    try:
        config = ModelConfig(**contents["config"])
        state, sha256, head = (contents[key] for key in ("state_dict", "weights_sha256", "head"))
        if config.n_blocks > len(state):
            raise ProteinBertError(f"it declares {config.n_blocks} blocks for {len(state)} tensors")
        about_head = head and (
            Task(**head["task"]),
            head["reads"],
            head["seq_len"],
            contents.get("table"),
        )
        weights = _from_state_dict(
            state, config, str(contents["origin"]), about_head, tuple(contents["absent"])
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise ProteinBertError(f"it is damaged ({error!r})") from error
    if weights.sha256 != sha256:
        raise ProteinBertError(
            "its values no longer match their stored SHA-256: it is damaged or was edited"
        )
    return weights


def _from_state_dict(
    state: dict[str, Tensor],
    config: ModelConfig,
    origin: str,
    about_head: tuple[Task, str, int, str | None] | None,
    absent: tuple[str, ...],
) -> Weights:
    by_name = {slot.torch_name: slot for slot in slots(config)}
    names = [*by_name, *(("head.weight", "head.bias") if about_head else ())]
    problems = [f"{name} is missing" for name in names if name not in state]
    problems += [f"{name} is unknown" for name in state if name not in names]
    if problems:
        raise ProteinBertError(f"the tensors do not fit the sizes:\n{bullet_list(problems)}")
    if (declared := sum(state[name].numel() for name in names)) > MAX_PARAMETERS:
        raise ProteinBertError(f"it declares {declared} values; the limit is {MAX_PARAMETERS}")
    values = {name: state[name].detach().cpu().float().numpy() for name in names}
    arrays = [slot.switch_layout(values[name]) for name, slot in by_name.items()]
    head = None
    if about_head:
        task, reads, seq_len, table = about_head
        head = Head(task, reads, seq_len, values["head.weight"].T, values["head.bias"], table)
    return Weights(config, arrays, origin, head, absent)
