"""Saves any model that a user has changed, and opens those that have layers of their own.

A file holds no code. Standard torch layers are described by their settings and built again. Any
other class cannot be, so its tensors go back into a model that the user builds.
"""

import inspect
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import ProteinBertError, bullet_list, first_few, warn
from ..files.formats import CUSTOM_MODEL, stamp, stored_text
from ..files.paths import PathLike
from ..model import Conv, Dense, ProteinBERT, TunedProteinBERT, is_untouched
from ..spec.architecture import ModelConfig, select_layers
from ..spec.head import Head
from ..spec.tasks import Task
from .arrays import Weights, announce
from .pt_file import (
    WithoutDrawing,
    blank_model,
    from_model,
    load_plain,
    save_plain,
    write_checkpoint,
)
from .safetensors_file import write_safetensors
from .seeded import SEEDED

_LAYERS: dict[str, type[nn.Module]] = {
    kind.__name__: kind
    for kind in (
        *(Dense, Conv, nn.Linear, nn.Conv1d, nn.Embedding, nn.LayerNorm, nn.BatchNorm1d),
        *(nn.Dropout, nn.Identity, nn.Flatten, nn.Sequential, nn.ModuleList, nn.ModuleDict),
        *(nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Softplus, nn.Tanh, nn.Sigmoid),
        *(nn.Softmax, nn.LogSoftmax),
    )
}
_NOT_SETTINGS = ("args", "kwargs", "modules", "device", "dtype", "_weight", "_freeze")


def write_model(model: nn.Module, target: Path) -> None:
    """Write an ordinary weights file if the layers are the usual ones, and else a custom one."""
    while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    network = next((part for part in model.modules() if isinstance(part, ProteinBERT)), None)
    if network is None:
        raise TypeError(f"expected a ProteinBERT or a module that holds one, not {type(model)}")
    if hooked := [
        n or "the model" for n, m in model.named_modules() if not is_untouched(m, type(m))
    ]:
        warn(f"hooks and patched methods are code, which is not saved: {first_few(hooked)}")
    config, head = network.config, _head_fields(network)
    blank = _blank(config, head)
    parts = {name: _describe(part) for name, part in _changed_parts(model, blank)}
    state = {name: value.detach().cpu() for name, value in model.state_dict().items()}
    fits_fp32 = all(value.dtype != torch.float64 for value in state.values())
    is_usual = type(model) is type(blank) and not parts and _shapes(model) == _shapes(blank)
    as_safetensors = target.suffix.lower() == ".safetensors"
    if is_usual and fits_fp32:
        (write_safetensors if as_safetensors else write_checkpoint)(weights_of(network), target)
        return
    if as_safetensors:
        raise ProteinBertError("a model with layers of your own, or in float64, needs a .pt file")
    contents = {
        **stamp(CUSTOM_MODEL),
        "config": asdict(config),
        "head": head,
        "absent": list(network.absent),
        "origin": _modified(network.origin),
        "class": type(model).__name__,
        "parts": parts,
        "parameters": [name for name, _ in model.named_parameters(remove_duplicate=False)],
        "state_dict": state,
    }
    contents["needs_into"] = not _can_be_rebuilt(model, contents)
    save_plain(contents, target)


def weights_of(model: ProteinBERT) -> Weights:
    """Take the values that the model holds now. Their origin says if they have been changed."""
    weights = from_model(model, model.origin)
    if model.loaded_sha256 in (None, weights.sha256):
        return weights
    return replace(weights, origin=_modified(model.origin))


def is_custom_model(source: PathLike | None) -> bool:
    if source is None or source == SEEDED or not (path := Path(source).expanduser()).is_file():
        return False
    return stored_text(path, "format") == CUSTOM_MODEL


def read_custom_model(path: Path) -> ProteinBERT:
    contents = _read(path)
    if contents["needs_into"]:
        raise ProteinBertError(
            f"{path} holds a {contents['class']} with classes of your own, and a weights file has "
            "no code. Build that model, and pass it as load(path, into=model)"
        )
    return _rebuild(contents).eval()


def read_custom_state(path: Path) -> tuple[dict[str, torch.Tensor], str]:
    """Return the file's tensors, and their origin."""
    contents = _read(path)
    return contents["state_dict"], contents["origin"]


def fill(
    model: nn.Module, state: dict[str, torch.Tensor], origin: str, sha256: str | None = None
) -> None:
    """Copy saved tensors into the user's model, but only if every one of them fits."""
    held, saved = _shapes(model), {name: tuple(value.shape) for name, value in state.items()}
    problems = [
        f"{name}: {saved.get(name, 'none')} in the file, {held.get(name, 'none')} in the model"
        for name in saved | held
        if saved.get(name) != held.get(name)
    ]
    if problems:
        raise ProteinBertError(f"the file does not fit this model:\n{bullet_list(problems)}")
    model.load_state_dict(state)
    for part in model.modules():
        if isinstance(part, ProteinBERT):
            part.origin, part.loaded_sha256 = origin, sha256


def _read(path: Path) -> dict[str, Any]:
    try:
        contents = load_plain(path, CUSTOM_MODEL)
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error
    announce(contents["origin"])
    return contents


def _modified(origin: str) -> str:
    return origin if origin.startswith("modified from ") else f"modified from {origin}"


def _shapes(model: nn.Module) -> dict[str, tuple[int, ...]]:
    return {name: tuple(value.shape) for name, value in model.state_dict().items()}


def _head_fields(model: ProteinBERT) -> dict[str, Any] | None:
    if not isinstance(model, TunedProteinBERT):
        return None
    return {
        "task": asdict(model.task),
        "reads": model.reads,
        "seq_len": model.first_seq_len,
        "table": model.table,
    }


def _blank(config: ModelConfig, head: dict[str, Any] | None) -> ProteinBERT:
    if head is None:
        return blank_model(config, None)
    task = Task(**head["task"])
    width = sum(layer.width for layer in select_layers(config, head["reads"], task.per_residue))
    kernel = np.empty((width, task.n_outputs), np.float32)
    return blank_model(
        config, Head(task, head["reads"], head["seq_len"], kernel, kernel[0], head["table"])
    )


def _changed_parts(model: nn.Module, usual: nn.Module) -> Iterator[tuple[str, nn.Module | None]]:
    """Find the outermost layers that were added, replaced, given other settings, or removed."""
    for name in usual._modules | model._modules:
        ours, theirs = model._modules.get(name), usual._modules.get(name)
        if ours is None or theirs is None or _outline(ours) != _outline(theirs):
            yield name, ours
        else:
            yield from ((f"{name}.{path}", part) for path, part in _changed_parts(ours, theirs))


def _outline(module: nn.Module | None) -> tuple[type, str]:
    return type(module), "" if module is None else module.extra_repr()


def _describe(module: nn.Module | None) -> dict[str, Any] | None:
    """Describe a standard layer by its class and settings. Any other is left out."""
    if module is None or type(module) not in _LAYERS.values():
        return None
    names = [
        name for name in inspect.signature(type(module)).parameters if name not in _NOT_SETTINGS
    ]
    settings = {name: getattr(module, name) for name in names}
    if "bias" in settings:
        settings["bias"] = settings["bias"] is not None
    children = {name: _describe(child) for name, child in module._modules.items()}
    return {"class": type(module).__name__, "settings": _plain(settings), "children": children}


def _plain(value: Any) -> Any:
    """Turn NumPy's numbers into Python's, which are all that a weights file may hold."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _build(description: dict[str, Any]) -> nn.Module:
    module = _LAYERS[description["class"]](**description["settings"])
    for name, child in description["children"].items():
        module.add_module(name, child and _build(child))
    return module


def _rebuild(contents: dict[str, Any]) -> ProteinBERT:
    model = _blank(ModelConfig(**contents["config"]), contents["head"])
    for path, description in contents["parts"].items():
        parent, _, name = path.rpartition(".")
        if description is None:
            model.get_submodule(parent)._modules.pop(name, None)
            continue
        with WithoutDrawing():
            model.get_submodule(parent).add_module(name, _build(description))
    known = model.state_dict()
    for path, value in contents["state_dict"].items():
        parent, _, name = path.rpartition(".")
        if path not in known and path in contents["parameters"]:
            model.get_submodule(parent).register_parameter(name, nn.Parameter(value))
        elif path not in known:
            model.get_submodule(parent).register_buffer(name, value)
    model.load_state_dict(contents["state_dict"], assign=True)
    model.absent, model.origin = tuple(contents["absent"]), contents["origin"]
    return model


def _can_be_rebuilt(model: nn.Module, contents: dict[str, Any]) -> bool:
    """Try it now, so that a file never opens as something other than what was saved."""

    def layout(module: nn.Module) -> dict[str, tuple[type, str]]:
        return {name: _outline(part) for name, part in module.named_modules(remove_duplicate=False)}

    try:
        return layout(_rebuild(contents)) == layout(model)
    except (AttributeError, RuntimeError):  # a tensor's layer is missing, or has another shape
        return False
