"""Weights as PyTorch names and lays them out, with a description in plain values.

The .pt, safetensors and ONNX files all keep this description.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..errors import ProteinBertError, bullet_list
from ..spec.architecture import ModelConfig
from ..spec.head import Array, Head
from ..spec.tasks import Task
from .arrays import Weights
from .name_map import slots

AboutHead = tuple[Task, str, int, str | None]  # a Head's task, reads, seq_len and table


def describe(weights: Weights) -> dict[str, Any]:
    head = weights.head
    return {
        **({"table": head.table} if head and head.table else {}),
        "config": asdict(weights.config),
        "head": head and {"task": asdict(head.task), "reads": head.reads, "seq_len": head.seq_len},
        "absent": list(weights.absent),
        "origin": weights.origin,
        "weights_sha256": weights.sha256,
    }


def to_state(weights: Weights) -> dict[str, Array]:
    """Return contiguous copies of the arrays."""
    arrays = {
        slot.torch_name: slot.switch_layout(array)
        for slot, array in zip(slots(weights.config), weights.arrays, strict=True)
    }
    if weights.head:
        arrays |= {"head.weight": weights.head.kernel.T, "head.bias": weights.head.bias}
    return {name: array.copy() for name, array in arrays.items()}


def from_description(about: Mapping[str, Any], state: Mapping[str, Array]) -> Weights:
    """Undo `describe` and `to_state`, and check that the values are those described."""
    try:
        config, head = ModelConfig(**about["config"]), about["head"]
        if config.n_blocks > len(state):
            raise ProteinBertError(f"it declares {config.n_blocks} blocks for {len(state)} tensors")
        about_head = None
        if head:
            task = Task(**{**head["task"], "classes": tuple(head["task"]["classes"])})
            about_head = task, head["reads"], head["seq_len"], about.get("table")
        origin, sha256 = str(about["origin"]), about["weights_sha256"]
        weights = from_state(state, config, origin, about_head, tuple(about["absent"]))
    except (KeyError, TypeError, AttributeError) as error:
        raise ProteinBertError(f"it is damaged ({error!r})") from error
    if weights.sha256 != sha256:
        raise ProteinBertError(
            "its values no longer match their stored SHA-256: it is damaged or was edited"
        )
    return weights


def from_state(
    state: Mapping[str, Array],
    config: ModelConfig,
    origin: str,
    about_head: AboutHead | None,
    absent: tuple[str, ...],
) -> Weights:
    by_name = {slot.torch_name: slot for slot in slots(config)}
    names = [*by_name, *(("head.weight", "head.bias") if about_head else ())]
    problems = [f"{name} is missing" for name in names if name not in state]
    problems += [f"{name} is unknown" for name in state if name not in names]
    if problems:
        raise ProteinBertError(f"the tensors do not fit the sizes:\n{bullet_list(problems)}")
    arrays = [slot.switch_layout(state[name]) for name, slot in by_name.items()]
    head = None
    if about_head:
        task, reads, seq_len, table = about_head
        head = Head(task, reads, seq_len, state["head.weight"].T, state["head.bias"], table)
    return Weights(config, arrays, origin, head, absent)
