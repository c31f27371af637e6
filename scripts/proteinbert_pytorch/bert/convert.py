"""Writes a PyTorch BERT as the three files that Google's BERT code loads."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError, first_few, warn
from ..files.paths import PathLike
from . import names, source

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # read when TensorFlow is imported

_EPSILON = 1e-12  # Google's code has no setting for it
_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")
_ERF_GELUS = ("gelu", "gelu_python")
_TRAINING_SETTINGS = {
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "initializer_range": 0.02,
}


def convert_bert(model: str, output: PathLike) -> dict[str, Any]:
    """Convert a BERT from PyTorch to a TensorFlow checkpoint. It needs TensorFlow, not torch.

    Args:
        model: a name on the Hugging Face hub, or a folder with safetensors weights.
        output: a folder that is new or empty. It is filled only once every file is whole.

    Returns:
        A report with the `checkpoint`, the number of `variables`, and the arrays `left_out`.

    Example:
        convert_bert("google-bert/bert-base-uncased", "bert_tf")["variables"]  # 199
    """
    target = _check_folder(output)
    folder = source.find_model(model)
    config, vocabulary = source.read_config(folder), source.read_vocabulary(folder)
    _check_vocabulary(vocabulary, config["vocab_size"])
    # Google's code keeps keys that it does not know, and takes the casing as a flag.
    settings = _google_config(config) | {"do_lower_case": source.is_uncased(folder)}
    files = source.weight_files(folder)

    import tensorflow as tf  # before reading, since it gives NumPy the bfloat16 type

    variables, left_out = _renamed(_read_arrays(files), config)
    name = Path(model).expanduser().resolve().name
    checkpoint = re.sub(r"\W", "_", name) + ".ckpt"
    with _whole_folder(target) as partial:
        try:
            tf.raw_ops.SaveV2(
                prefix=str(partial / checkpoint),
                tensor_names=list(variables),
                shape_and_slices=[""] * len(variables),
                tensors=list(variables.values()),
            )
        except tf.errors.OpError as error:
            raise ProteinBertError(f"cannot write {target}: {error.message}") from error
        (partial / "bert_config.json").write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
        (partial / "vocab.txt").write_text("\n".join(vocabulary) + "\n", "utf-8")
    return {
        "output": str(target),
        "checkpoint": str(target / checkpoint),
        "variables": len(variables),
        "parameters": sum(array.size for array in variables.values()),
        "do_lower_case": settings["do_lower_case"],
        "left_out": left_out,
    }


def _check_folder(output: PathLike) -> Path:
    target = Path(output).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ProteinBertError(
            f"the output {target} exists and is not an empty folder: choose another, or remove it"
        )
    if not target.parent.is_dir():
        raise ProteinBertError(f"the output folder {target.parent} does not exist: make it first")
    if target == Path.cwd():
        raise ProteinBertError("the output is the current folder: name a new one inside it")
    return target


@contextlib.contextmanager
def _whole_folder(target: Path) -> Iterator[Path]:
    """Yield a folder that becomes `target` if the block succeeds. Renaming replaces no file."""
    with tempfile.TemporaryDirectory(".partial", f".{target.name}.", target.parent) as holder:
        partial = Path(holder, "model")  # unlike its holder, it has the usual permissions
        partial.mkdir()
        yield partial
        partial.rename(target)


def _google_config(config: dict[str, Any]) -> dict[str, Any]:
    activation = config.get("hidden_act", "gelu")
    if activation not in (*_ERF_GELUS, *_TANH_GELUS, "relu", "tanh", "linear"):
        raise ProteinBertError(f"Google's code has no activation {activation}")
    if activation in _ERF_GELUS:
        warn(
            "this model computes GELU by erf, and Google's code by tanh: the weights are exact, "
            "but the outputs will differ slightly"
        )
    if (epsilon := config.get("layer_norm_eps", _EPSILON)) != _EPSILON:
        warn(
            f"this model's LayerNorm epsilon is {epsilon}, and Google's code always uses "
            f"{_EPSILON}: the weights are exact, but the outputs will differ"
        )
    return {
        **{size: config[size] for size in source.SIZES},
        "hidden_act": "gelu" if activation.startswith("gelu") else activation,
        **{name: config.get(name, default) for name, default in _TRAINING_SETTINGS.items()},
    }


def _check_vocabulary(vocabulary: list[str], n_rows: int) -> None:
    if len(vocabulary) > n_rows:
        raise ProteinBertError(
            f"the vocabulary has {len(vocabulary)} tokens, and the model only {n_rows}: "
            "they do not belong together"
        )
    if len(vocabulary) < n_rows:
        warn(
            f"vocab.txt has {len(vocabulary)} tokens for the model's {n_rows} rows: "
            "Google's tokenizer will not know any that were added later"
        )
    if len({token.strip() for token in vocabulary}) < len(vocabulary):
        warn("the vocabulary repeats a token, so Google's tokenizer will shift the ids after it")


def _read_arrays(files: list[Path]) -> dict[str, NDArray[Any]]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    arrays: dict[str, NDArray[Any]] = {}
    for path in files:
        try:
            arrays |= load_file(path)
        except (SafetensorError, TypeError, AttributeError) as error:
            raise ProteinBertError(
                f"cannot read {path}: it is cut off, damaged or quantized ({error})"
            ) from error
    return arrays


def _renamed(
    stored: dict[str, NDArray[Any]], config: dict[str, Any]
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """Return the arrays under Google's names and in its layout, and the names of the others."""
    unused = {names.current_name(name): name for name in stored}
    if len(unused) < len(stored):
        raise ProteinBertError("the weights hold one array under two names")
    with_pooler = any(name.startswith("pooler.") for name in unused)
    wanted = [v for layer in names.layers(config, with_pooler) for v in layer.variables]
    if absent := [v.torch_name for v in wanted if v.torch_name not in unused]:
        raise ProteinBertError(f"the weights are not a whole BERT: they lack {first_few(absent)}")
    variables = {}
    for variable in wanted:
        name = unused.pop(variable.torch_name)
        array = stored[name].T if variable.is_transposed else stored[name]
        if array.shape != variable.shape:
            raise ProteinBertError(
                f"{name} has the shape {stored[name].shape}, against config.json"
            )
        if "float" not in array.dtype.name or not np.isfinite(array).all():
            raise ProteinBertError(f"{name} is quantized, or holds NaN or infinity")
        variables[variable.google_name] = np.ascontiguousarray(array, np.float32)
    if inside := [name for key, name in unused.items() if key.startswith("encoder.")]:
        raise ProteinBertError(f"config.json describes a BERT without {first_few(inside)}")
    if not with_pooler:
        warn("this model has no pooler, so the checkpoint has none: do not use the pooled output")
    return variables, sorted(unused.values())
