"""Keras's HDF5 weights files: by layer name and, in a .weights.h5, by layer class."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py

from ..errors import ProteinBertError
from ..files.outputs import atomic_output
from ..spec.architecture import ModelConfig, weighted_layers
from ..spec.head import Array
from .arrays import MAX_PARAMETERS
from .match_shapes import Saved, as_float32

_CLASSES = {"conv": "conv1d", "norm": "layer_normalization", "attention": "global_attention"}


def read_h5(path: Path) -> Saved:
    try:
        with h5py.File(path) as file:
            root = file.get("model_weights", file)  # a whole saved model has them one level down
            layers = _by_name(root) if "layer_names" in root.attrs else _by_class(root)
            found = [(name, dataset) for name, datasets in layers for dataset in datasets]
            if not found:
                raise ProteinBertError("it is an HDF5 file, but not of Keras weights")
            if (declared := sum(dataset.size for _, dataset in found)) > MAX_PARAMETERS:
                raise ProteinBertError(
                    f"it declares {declared} values; the limit is {MAX_PARAMETERS}"
                )
            arrays = [as_float32(dataset[...], index) for index, (_, dataset) in enumerate(found)]
            return Saved(arrays, [name for name, _ in found])
    except (OSError, KeyError) as error:
        raise ProteinBertError(f"it is a cut-off or damaged HDF5 file ({error})") from error


def write_h5(arrays: Mapping[str, Array], target: Path) -> None:
    """As Keras's save_weights would, from arrays named layer/variable."""
    by_layer = defaultdict(list)
    with atomic_output(target) as partial, h5py.File(partial, "w") as file:
        for name, array in arrays.items():
            layer = name.partition("/")[0]
            file[f"{layer}/{name}"] = array
            by_layer[layer].append(name)
        file.attrs["layer_names"] = list(by_layer)
        for layer, names in by_layer.items():
            file[layer].attrs["weight_names"] = names


def _by_name(root: Any) -> list[tuple[str, list[Any]]]:
    """The network's layers in the official order, and then any others."""
    names = root.attrs["layer_names"].astype(str).tolist()
    n_blocks = max(sum(name.startswith("narrow-conv-block") for name in names), 1)
    known = [layer.name for layer in weighted_layers(ModelConfig(n_blocks=n_blocks))]
    names = [name for name in known if name in names] + [n for n in names if n not in known]
    return [(n, [root[n][w] for w in root[n].attrs["weight_names"].astype(str)]) for n in names]


def _by_class(root: Any) -> Iterator[tuple[str, list[Any]]]:
    """Here layers are dense, dense_1 and so on, numbered in the model's order."""
    groups = root.get("layers") or root.get("_layer_checkpoint_dependencies") or {}
    queues: dict[str, list[tuple[str, list[Any]]]] = defaultdict(list)
    for name in sorted(groups, key=lambda name: int(re.sub(r"^.*?(_(\d+))?$", r"0\2", name))):
        variables = groups[name]["vars"]
        if datasets := [variables[str(index)] for index in range(len(variables))]:
            queues[re.sub(r"_\d+$", "", name)].append((name, datasets))
    n_blocks = max(len(queues["conv1d"]) // 2, 1)
    last = f"global-dense1-block{n_blocks}" if len(queues["global_attention"]) < n_blocks else None
    for layer in weighted_layers(ModelConfig(n_blocks=n_blocks)):
        queue = queues[_CLASSES.get(layer.kind, layer.kind)]
        if layer.name in (last, "output-seq") or not queue:
            break
        yield queue.pop(0)
    yield from queues.pop("dense", [])
    yield from (layer for queue in queues.values() for layer in queue)
