"""Writes pickles that the official package loads, without importing it."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProteinBertError
from ..files.outputs import atomic_output
from ..spec.architecture import ModelConfig, layers_under
from ..spec.head import Head
from .arrays import Weights

_NETWORK = "proteinbert.conv_and_global_attention_model"


@dataclass(frozen=True)
class _Name:
    """A class or function that the loading side imports."""

    module: str
    name: str


@dataclass(frozen=True)
class _Object:
    maker: _Name
    arguments: tuple[Any, ...] | None  # None makes an instance without calling __init__
    state: Any


def write_official(weights: Weights, target: Path) -> None:
    """Write the network without any head, for `load_pretrained_model_from_dump`."""
    weights.check_whole("the official weights file")
    _dump((weights.config.n_annotations, list(weights.arrays), None), target)


def write_generator(weights: Weights, target: Path) -> None:
    """Write a fine-tuned model as a FinetuningModelGenerator, as people keep theirs."""
    head, config = weights.head, weights.config
    assert head
    used = layers_under(config, head.layers(config))
    arrays = [a for name, a in weights.named().items() if name.partition("/")[0] in {*used, "head"}]
    shared = {
        "optimizer_class": _Name("tensorflow.keras.optimizers", "Adam"),
        "lr": 2e-4,
        "other_optimizer_kwargs": {},
        "optimizer_weights": None,
    }
    backbone = _instance(
        "model_generation",
        "PretrainingModelGenerator",
        **shared,
        model_weights=None if weights.absent else list(weights.arrays),
        create_model_function=_Name(_NETWORK, "create_model"),
        n_annotations=config.n_annotations,
        create_model_kwargs=official_sizes(config),
        annots_loss_weight=1,
    )
    hidden_layers = _Name(_NETWORK, "get_model_with_hidden_layers_as_outputs")
    generator = _instance(
        "model_generation",
        "FinetuningModelGenerator",
        **shared,
        model_weights=arrays,
        pretraining_model_generator=backbone,
        output_spec=_output_spec(head),
        pretraining_model_manipulation_function=hidden_layers if head.reads == "all" else None,
        dropout_rate=0.5,
        # The official class ignores these. They keep what it has no place for.
        class_names=list(head.task.classes),
        start_seq_len=head.seq_len,
        weights_origin=weights.origin,
    )
    _dump(generator, target)


def official_sizes(config: ModelConfig) -> dict[str, int]:
    """As keywords of the official create_model."""
    return {
        "d_hidden_seq": config.d_seq,
        "d_hidden_global": config.d_global,
        "n_blocks": config.n_blocks,
        "n_heads": config.n_heads,
        "d_key": config.d_key,
        "conv_kernel_size": config.kernel_size,
        "wide_conv_dilation_rate": config.dilation,
    }


def _output_spec(head: Head) -> _Object:
    kind = head.task.kind
    if kind == "multilabel":
        raise ProteinBertError(
            "the official package has no multilabel task. Pass --backbone to export the tuned "
            "network without its head"
        )
    flags = {f"is_{name}": kind == name for name in ("numeric", "binary", "categorical")}
    output_type = _instance(
        "finetuning", "OutputType", is_seq=head.task.per_residue, output_type=kind, **flags
    )
    labels = {"numeric": None, "binary": [0, 1], "categorical": list(head.task.classes)}[kind]
    count = {"n_unique_labels": len(head.task.classes)} if labels else {}
    return _instance(
        "finetuning", "OutputSpec", output_type=output_type, unique_labels=labels, **count
    )


def _instance(module: str, name: str, **attributes: Any) -> _Object:
    return _Object(_Name(f"proteinbert.{module}", name), None, attributes)


def _dump(value: Any, target: Path) -> None:
    with atomic_output(target) as partial, partial.open("wb") as file:
        file.write(pickle.PROTO + b"\x03")
        file.writelines(_opcodes(value))
        file.write(pickle.STOP)


def _opcodes(value: Any) -> Iterator[bytes]:
    """pickle.dump cannot name a class that is not installed, and names NumPy's by this machine's
    version. These names load under NumPy 1 and 2 alike.
    """

    def marked(items: Any, closing: bytes) -> Iterator[bytes]:
        yield pickle.MARK
        for item in items:
            yield from _opcodes(item)
        yield closing

    match value:
        case np.ndarray():
            dtype_state = 3, "<", None, None, None, -1, -1, 0
            dtype = _Object(_Name("numpy", "dtype"), ("f4", False, True), dtype_state)
            state = 1, value.shape, dtype, False, value.astype("<f4").tobytes()
            empty = _Name("numpy", "ndarray"), (0,), b"b"
            yield from _opcodes(
                _Object(_Name("numpy.core.multiarray", "_reconstruct"), empty, state)
            )
        case _Name(module, name):
            yield pickle.GLOBAL + f"{module}\n{name}\n".encode()
        case _Object(maker, arguments, state):
            yield from _opcodes(maker)
            yield from _opcodes(arguments or ())
            yield pickle.NEWOBJ if arguments is None else pickle.REDUCE
            yield from _opcodes(state)
            yield pickle.BUILD
        case tuple():
            yield from marked(value, pickle.TUPLE)
        case list():
            yield from marked(value, pickle.LIST)
        case dict():
            yield from marked((part for pair in value.items() for part in pair), pickle.DICT)
        case _:
            yield pickle.dumps(value, protocol=3)[2:-1]
