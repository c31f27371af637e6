"""The official weights file: a pickle of (n_annotations, arrays, optimizer arrays)."""

import logging
import pickle
from pathlib import Path

import numpy as np

from ..architecture import ModelConfig
from ..data.files import PathLike, file_sha256, input_path
from ..data.sniff import ZIP_MAGIC, describe_failed_download, read_head
from ..errors import ProteinBertError
from . import published
from .arrays import PUBLISHED_ORIGIN, SEEDED_ORIGIN, Weights, infer_config
from .seeded import SEEDED, is_seeded, seeded_weights
from .table import Array
from .unpickle import as_array, load_inert

log = logging.getLogger(__name__)

_OTHER_FORMATS = {
    ZIP_MAGIC: "a zip archive, such as a PyTorch file that is already converted",
    b"\x1f\x8b": "gzip-compressed (unpack it first)",
    b"\x89HDF": "an HDF5 file",
}


def read_official(source: PathLike | None, dilation: int = ModelConfig.dilation) -> Weights:
    """The weights in an official pickle; `seeded`; or, for None, the installed one."""
    if source == SEEDED:
        return seeded_weights(ModelConfig(dilation=dilation))
    path = input_path(
        published.default_pickle() if source is None else source,
        "the weights file",
    )
    try:
        n_annotations, arrays = _read_pickle(path)
        config = infer_config(n_annotations, arrays, dilation)
        return Weights(config, arrays, _origin(path, config, arrays))
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}\n{published.HOW_TO_GET}") from error


def _read_pickle(path: Path) -> tuple[int, list[Array]]:
    head = read_head(path)
    if not head.startswith(pickle.PROTO):
        kinds = (kind for magic, kind in _OTHER_FORMATS.items() if head.startswith(magic))
        if kind := describe_failed_download(head) or next(kinds, None):
            raise ProteinBertError(f"it is {kind}, not the official pickle of weights")
        # A text pickle is still read, so that the message can name what it calls.
        if not head.startswith((pickle.MARK, pickle.GLOBAL)):
            raise ProteinBertError(f"it is not a pickle: it starts with {head[:20]!r}")
    with path.open("rb") as file:
        contents = load_inert(file)
    match contents:
        case (int() as n_annotations, [*items], _):
            return n_annotations, [_as_float32(item, index) for index, item in enumerate(items)]
    raise ProteinBertError("it is a pickle, but not of (n_annotations, arrays, optimizer arrays)")


def _as_float32(item: object, index: int) -> Array:
    array = as_array(item)
    if array is None or array.dtype.kind != "f":
        raise ProteinBertError(f"item {index} of its weights is not an array of floats")
    with np.errstate(over="ignore"):  # the resulting infinity is reported by name
        single = array.astype(np.float32, copy=False)
    if array.itemsize > single.itemsize and not np.array_equal(single, array):
        log.warning("array %d is float64, and is rounded to float32 as Keras would", index)
    return single


def _origin(path: Path, config: ModelConfig, arrays: list[Array]) -> str:
    if config == ModelConfig() and file_sha256(path) == published.FILE_SHA256:
        return PUBLISHED_ORIGIN
    return SEEDED_ORIGIN if is_seeded(arrays) else f"file {path.name}"
