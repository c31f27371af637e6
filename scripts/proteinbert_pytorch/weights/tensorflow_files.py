"""Reads any file of TensorFlow weights, told apart by content, with no TensorFlow."""

import contextlib
import pickle
from dataclasses import replace
from pathlib import Path

from ..errors import ProteinBertError
from ..files.formats import (
    HDF5_MAGIC,
    ZIP_MAGIC,
    describe_failed_download,
    is_safetensors,
    read_head,
    stored_text,
)
from ..files.paths import PathLike, file_sha256, input_path
from ..spec.architecture import ModelConfig
from . import published
from .arrays import PUBLISHED_ORIGIN, SEEDED_ORIGIN, Weights
from .keras_pickle import read_pickle
from .match_shapes import Hints, Saved, fit
from .seeded import SEEDED, is_seeded, seeded_weights

_OTHER_FORMATS = {
    ZIP_MAGIC: "a zip archive, such as a PyTorch file that is already converted",
    b"\x1f\x8b": "gzip-compressed (unpack it first)",
}


def read_official(source: PathLike | None, hints: Hints | None = None) -> Weights:
    """Read a pickle, a Keras HDF5 or a safetensors file; `seeded`; or, for None, the default."""
    hints = hints or Hints()
    if source == SEEDED:
        hints.check_none_for_head("the seeded weights have no head")
        return seeded_weights(ModelConfig(dilation=hints.dilation or ModelConfig.dilation))
    path = weights_path(default_official_path() if source is None else source)
    if is_safetensors(read_head(path)):
        return _exported(path, hints)
    try:
        saved = _read(path)
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}\n{published.HOW_TO_GET}") from error
    try:
        began_as = f", {saved.origin}" if SEEDED_ORIGIN in str(saved.origin) else ""
        weights = fit(saved, hints, f"file {path.name}{began_as}")
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot use {path}: {error}") from error
    if weights.config == ModelConfig() and file_sha256(path) == published.FILE_SHA256:
        return replace(weights, origin=PUBLISHED_ORIGIN)
    is_untrained = not weights.head and is_seeded(weights.arrays)
    return replace(weights, origin=SEEDED_ORIGIN) if is_untrained else weights


def default_official_path() -> Path:
    """Find the pickle that has the same values as the PyTorch side's default weights."""
    converted = published.converted_path()
    if not converted.exists():
        return published.default_pickle()
    sha256 = stored_text(converted, "weights_sha256")
    for path in (published.supplied_path(), published.pickle_path()):
        with contextlib.suppress(ProteinBertError):
            if read_official(path).sha256 == sha256:
                return path
    raise ProteinBertError(
        f"the default weights are {converted}, and no pickle beside it has the same values. Pass "
        "--weights FILE, or run `bash setup.sh --weights FILE` to set the default for both sides"
    )


def weights_path(source: PathLike) -> Path:
    if Path(source, "saved_model.pb").expanduser().exists():
        raise ProteinBertError(
            f"{source} is a SavedModel. First run, in .venv-tf: "
            "scripts/tools/savedmodel_to_h5.py FOLDER --output F.h5"
        )
    return input_path(source, "the weights file")


def _exported(path: Path, hints: Hints) -> Weights:
    from .safetensors_file import read_safetensors

    weights = read_safetensors(path)
    if replace(hints, backbone=False, labels=tuple(hints.labels)) != Hints():
        raise ProteinBertError(
            f"{path} states its own sizes and task: leave out --task, --labels, --seq-len and "
            "--dilation"
        )
    return replace(weights, head=None) if hints.backbone else weights


def _read(path: Path) -> Saved:
    head = read_head(path)
    if head.startswith(HDF5_MAGIC):
        from .keras_h5 import read_h5

        return read_h5(path)
    if not head.startswith(pickle.PROTO):
        kinds = (kind for magic, kind in _OTHER_FORMATS.items() if head.startswith(magic))
        if kind := describe_failed_download(head) or next(kinds, None):
            raise ProteinBertError(f"it is {kind}, not a file of TensorFlow weights")
        # A text pickle is still read, so that the message can name what it calls.
        if not head.startswith((pickle.MARK, pickle.GLOBAL)):
            raise ProteinBertError(f"it is not a pickle: it starts with {head[:20]!r}")
    return read_pickle(path)
