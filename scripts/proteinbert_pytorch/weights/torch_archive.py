"""Reads what torch.save wrote, without torch.load, and without running anything in it.

Even with weights_only, torch.load before 2.10 can be made to run code (CVE-2025-32434 and
CVE-2026-24747), and Ascend needs those versions. Here the pickle sees no torch object at all:
it yields descriptions, and each tensor is then made from bytes that the archive really holds.
"""

import functools
import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import ProteinBertError

_DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ComplexFloatStorage": torch.complex64,
    "ComplexDoubleStorage": torch.complex128,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class _Storage(NamedTuple):
    kind: str
    key: str


class _View(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Mapping(dict[Any, Any]):
    """Takes the place of an OrderedDict, on which a state dict keeps attributes."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _DTYPES:
            return name
        # New objects each time, since a pickle can set attributes on what it is given.
        match module, name:
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "collections", "OrderedDict":
                return lambda: _Mapping()
        raise ProteinBertError(
            f"it holds more than tensors and plain values ({module}.{name}), so this bundle did "
            "not write it. Nothing in it was run"
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, *_ = pid
        return _Storage(kind, key)


def read_archive(path: Path) -> object:
    """Return the saved object, with its tensors on the CPU."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path.stat().st_size)
        except (ProteinBertError, MemoryError):
            raise
        except Exception as error:  # a damaged archive or pickle can raise nearly anything
            raise ProteinBertError(
                "it is cut off, damaged, or a zip archive of something else"
            ) from error


def _read(archive: zipfile.ZipFile, file_size: int) -> object:
    (pickled,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
    # Weights hardly compress, and torch does not even try.
    if sum(member.file_size for member in archive.infolist()) > 10 * file_size:
        raise ProteinBertError("it unpacks to far more than its size, which weights never do")

    @functools.cache
    def values(storage: _Storage) -> Tensor:
        data = bytearray(archive.read(f"{pickled.removesuffix('.pkl')}/{storage.key}"))
        dtype = _DTYPES[storage.kind]
        return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)

    built: dict[int, Any] = {}  # so that what was one object stays one

    def build(item: Any) -> Any:
        if id(item) not in built:
            if isinstance(item, _View):
                built[id(item)] = _tensor(values(item.storage), item)
            elif isinstance(item, dict):
                built[id(item)] = {key: build(value) for key, value in dict.items(item)}
            elif type(item) in (list, tuple):
                built[id(item)] = type(item)(map(build, item))
            else:
                return item
        return built[id(item)]

    with archive.open(pickled) as file:
        return build(_Unpickler(file).load())


def _tensor(values: Tensor, view: _View) -> Tensor:
    numbers = view.offset, *view.shape, *view.strides
    steps = zip(view.shape, view.strides, strict=True)
    if not all(type(number) is int and number >= 0 for number in numbers) or (
        all(view.shape) and view.offset + sum((n - 1) * step for n, step in steps) >= len(values)
    ):
        raise ValueError("a tensor reaches outside its storage")
    return values.as_strided(view.shape, view.strides, view.offset)
