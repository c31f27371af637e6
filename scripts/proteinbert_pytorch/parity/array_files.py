"""Files of named arrays: npz with NumPy alone, HDF5 with h5py, and our Parquet with pyarrow."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError
from ..files.formats import (
    EMBEDDINGS,
    HDF5_MAGIC,
    PARQUET,
    PARQUET_MAGIC,
    VERSIONS,
    ZIP_MAGIC,
    check_version,
    read_head,
    stamp,
)
from ..files.outputs import atomic_output
from ..files.paths import parquet_files

Arrays = dict[str, NDArray[Any]]


def holds_arrays(path: Path) -> bool:
    return _is_parquet(path) or read_head(path).startswith((ZIP_MAGIC, b"PK\x05\x06", HDF5_MAGIC))


def write_arrays(arrays: Mapping[str, Any], target: Path) -> None:
    with atomic_output(target) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> Arrays:
    if _is_parquet(path):
        return _read_parquet(path)
    read = _read_hdf5 if read_head(path).startswith(HDF5_MAGIC) else _read_npz
    try:
        arrays = read(path)
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile, MemoryError) as error:
        raise ProteinBertError(
            f"cannot read {path}: it is cut off, damaged, or not of plain arrays ({error})"
        ) from error
    kind, version = str(arrays.get("format")), str(arrays.get("format_version"))
    if kind in VERSIONS and version != str(VERSIONS[kind]):
        raise ProteinBertError(f"{path} has format version {version}: update the bundle")
    return arrays


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or read_head(path).startswith(PARQUET_MAGIC)


def _read_parquet(path: Path) -> Arrays:
    """Give it as npz has it, so that embeddings compare alike in any container."""
    from ..files import parquet

    files = parquet_files(path)
    about = parquet.read_metadata(files[0])
    try:
        if about.get("format") != PARQUET:
            raise ProteinBertError("it is damaged, or is not Parquet that `embed` wrote")
        check_version(PARQUET, about.get("format_version"))
        groups = list(parquet.read_groups(files))
        rows = [row for group in groups for row in parquet.embeddings_in(group)]
        if len(rows) != about["records"]:
            raise ProteinBertError(f"it has {len(rows)} of its {about['records']} records")
    except (ValueError, OSError) as error:
        raise ProteinBertError(f"cannot read {path}: {error}") from error
    own = ("records", "part", "parts", "settings")
    arrays = {
        key: np.asarray(x) for key, x in (about | stamp(EMBEDDINGS)).items() if key not in own
    }
    for name, column in ("ids", "id"), ("seq_len", "seq_len"):
        arrays[name] = np.array([x for group in groups for x in group[column].to_pylist()])
    if about["per_residue"]:
        arrays["offsets"] = np.cumsum([0, *map(len, rows)])
    return arrays | {"embeddings": np.vstack(rows)}


def _read_npz(path: Path) -> Arrays:
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if strays := [name for name, value in arrays.items() if not isinstance(value, np.ndarray)]:
        raise ValueError(f"{strays[0]} is no array")
    return arrays


def _read_hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path) as file:
        if file.attrs.get("format") == EMBEDDINGS:
            return _as_in_npz(file)
        arrays = {}
        for name, item in _walk(file["/"]):
            if isinstance(item, h5py.Dataset):
                is_text = h5py.check_string_dtype(item.dtype)
                arrays[name] = np.array(item.asstr()[()], str) if is_text else np.array(item[()])
        return arrays


def has_order(path: Path) -> bool:
    """Tell whether `read_arrays` gives the file's arrays in the order in which they were made."""
    if _is_parquet(path) or not read_head(path).startswith(HDF5_MAGIC):
        return True
    import h5py

    with h5py.File(path) as file:
        items = [file["/"], *(item for _, item in _walk(file["/"]))]
        groups = [item for item in items if isinstance(item, h5py.Group) and len(item) > 1]
        is_stored = all(group.id.get_create_plist().get_link_creation_order() for group in groups)
        return is_stored or file.attrs.get("format") == EMBEDDINGS


def _walk(group: Any, prefix: str = "", above: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield all that a group holds, in the order of creation if stored. `visit` goes by name."""
    import h5py

    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield prefix + name, (item := group[name])
            if isinstance(item, h5py.Group) and item not in (*above, group):
                yield from _walk(item, f"{prefix}{name}/", (*above, group))


def _as_in_npz(file: Any) -> Arrays:
    """So that embeddings compare alike in either container."""
    datasets = list(file.values())
    arrays = {name: np.asarray(value) for name, value in file.attrs.items()}
    arrays["ids"] = np.array([dataset.attrs["original_id"] for dataset in datasets])
    arrays["seq_len"] = np.array([dataset.attrs["seq_len"] for dataset in datasets])
    if arrays["per_residue"]:
        arrays["offsets"] = np.cumsum([0, *map(len, datasets)])
    return arrays | {"embeddings": np.vstack([dataset[()] for dataset in datasets])}


def digests(trace: Arrays, field: str = "weight_digests") -> dict[str, str]:
    try:
        return dict(zip(trace["weight_names"].tolist(), trace[field].tolist(), strict=True))
    except (KeyError, ValueError) as error:
        raise ProteinBertError(f"a trace has lost its weights' digests ({error})") from error
