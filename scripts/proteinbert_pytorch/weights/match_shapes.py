"""Matches the arrays of a TensorFlow file to the name map, and finds the head in what is left."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError, warn
from ..spec.architecture import FIRST_AUTO_SEQ_LEN, ModelConfig, layers_under, select_layers
from ..spec.head import Array, Head
from ..spec.tasks import Task
from .arrays import Weights, infer_config
from .name_map import slots


@dataclass
class Saved:
    arrays: list[Array]  # in the order of Keras's get_weights
    names: Sequence[str] = ()  # of the arrays, if the file has them
    n_annotations: int | None = None  # only the official pretraining file states it
    # Only a pickled generator has the rest.
    pretrained: list[Array] = field(default_factory=list)  # what fine-tuning began from
    task: Task | None = None
    dilation: int | None = None
    seq_len: int | None = None
    custom: str | None = None  # the user's own function that shaped the head
    origin: str | None = None  # if this bundle exported it


def as_float32(array: NDArray[Any] | None, index: int) -> Array:
    if array is None or array.dtype.kind != "f":
        raise ProteinBertError(f"item {index} of its weights is not an array of floats")
    with np.errstate(over="ignore"):  # the resulting infinity is reported by name
        single = array.astype(np.float32, copy=False)
    if array.itemsize > single.itemsize and not np.array_equal(single, array):
        warn(f"array {index} is float64, and is rounded to float32 as Keras would")
    return single


@dataclass(frozen=True)
class Hints:
    """What the user says about a file that does not say it itself."""

    dilation: int | None = None
    task: str | None = None
    labels: Sequence[str] = ()
    seq_len: int | None = None
    backbone: bool = False  # leave any head behind

    def check_none_for_head(self, cause: str) -> None:
        if self.task or self.labels or self.seq_len:
            raise ProteinBertError(f"{cause}, so --task, --labels and --seq-len do not apply")


def fit(saved: Saved, hints: Hints, origin: str) -> Weights:
    if saved.dilation and hints.dilation not in (None, saved.dilation):
        raise ProteinBertError(
            f"it says that its dilation is {saved.dilation}, not {hints.dilation}"
        )
    config = infer_config(saved.arrays, saved.dilation or hints.dilation or ModelConfig.dilation)
    if saved.n_annotations is None:
        backbone, unused, n_taken = _take_backbone(saved, config)
    else:
        config = replace(config, n_annotations=saved.n_annotations)
        backbone, unused, n_taken = saved.arrays, [], len(saved.arrays)
    weights = Weights(
        config, backbone, origin, absent=() if _can_fill(saved, config) else tuple(unused)
    )
    if hints.backbone:
        hints.check_none_for_head("--backbone leaves the head behind")
        return weights
    if n_taken == len(saved.arrays) and not saved.task:
        if unused:
            raise ProteinBertError(
                f"it has no head, and lacks {', '.join(unused)}. Pass --backbone"
            )
        hints.check_none_for_head("it has no head")
        return weights
    per_residue, reads = _standard_head(saved, config, unused, n_taken)
    kernel, bias = saved.arrays[n_taken:]
    task = _task(saved.task, hints, per_residue, len(bias))
    seq_len = hints.seq_len or saved.seq_len or FIRST_AUTO_SEQ_LEN
    return replace(weights, head=Head(task, reads, seq_len, kernel, bias))


def _can_fill(saved: Saved, config: ModelConfig) -> bool:
    return [array.shape for array in saved.pretrained] == [slot.shape for slot in slots(config)]


def _take_backbone(saved: Saved, config: ModelConfig) -> tuple[list[Array], list[str], int]:
    """Keras drops the last layers if the head does not use them. Those come from the pretrained
    weights if the file has them, and are otherwise zeros that nothing may read.
    """
    table, fills = slots(config), _can_fill(saved, config)
    first_optional = [slot.layer.name for slot in table].index(
        f"global-dense1-block{config.n_blocks}"
    )
    backbone, unused, n_taken = saved.arrays[:first_optional], [], first_optional
    for name in dict.fromkeys(slot.layer.name for slot in table[first_optional:]):
        places = [index for index, slot in enumerate(table) if slot.layer.name == name]
        offered = saved.arrays[n_taken : n_taken + len(places)]
        if [array.shape for array in offered] == [table[index].shape for index in places]:
            backbone, n_taken = backbone + offered, n_taken + len(places)
        else:
            unused.append(name)
            backbone += [
                saved.pretrained[i] if fills else np.zeros(table[i].shape, np.float32)
                for i in places
            ]
    return backbone, unused, n_taken


def _standard_head(
    saved: Saved, config: ModelConfig, unused: list[str], n_taken: int
) -> tuple[bool, str]:
    """Whether it is per residue, and what it reads."""
    shapes = [array.shape for array in saved.arrays[n_taken:]]
    is_one_dense = len(shapes) == 2 and len(shapes[0]) == 2 and shapes[1] == shapes[0][1:]
    for per_residue, output in ((False, "output-annotations"), (True, "output-seq")):
        for reads in ("all", output):
            layers = select_layers(config, reads, per_residue)
            has_inputs = not set(unused) & set(layers_under(config, layers))
            width = sum(layer.width for layer in layers)
            if is_one_dense and has_inputs and shapes[0][0] == width and not saved.custom:
                return per_residue, reads
    parts = dict.fromkeys([saved.custom] if saved.custom else saved.names[n_taken:])
    raise ProteinBertError(
        f"it has a custom head ({', '.join(parts) or 'unnamed'}; shapes {shapes[:8]}), where the "
        "official one is a single Dense layer. `proteinbert convert --backbone` takes the network "
        "without it"
    )


def _task(stated: Task | None, hints: Hints, per_residue: bool, n_outputs: int) -> Task:
    if stated and hints.task not in (None, stated.kind):
        raise ProteinBertError(f"it says that its task is {stated.kind}, not {hints.task}")
    kind = stated.kind if stated else hints.task
    kinds = ("binary", "numeric") if n_outputs == 1 else ("categorical", "multilabel")
    if kind not in kinds:
        needed = f"--task {' or '.join(kinds)}"
        if n_outputs > 1:
            needed += f", and --labels with the {n_outputs} classes in order"
        raise ProteinBertError(
            f"its head has {n_outputs} outputs per {'residue' if per_residue else 'protein'}, "
            f"and it does not say for what. Run `proteinbert convert` with {needed}"
        )
    classes = tuple(hints.labels) or (stated.classes if stated else ())
    if kind == "binary" and not classes:
        classes = "0", "1"
    if n_outputs > 1 and len(classes) != n_outputs:
        raise ProteinBertError(
            f"its head has {n_outputs} classes: pass --labels with their names in order "
            f"({len(classes)} were given)"
        )
    return Task(kind, per_residue, classes)
