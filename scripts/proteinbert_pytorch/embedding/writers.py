"""Streams embeddings to HDF5 or npz. The formats are in references/embedding.md."""

import functools
import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..files.formats import EMBEDDINGS, stamp
from ..files.outputs import atomic_output
from ..sequences.records import Records
from ..spec.architecture import select_layers
from ..spec.tokens import SeqLen, padded_length
from ..weights.arrays import Weights

SUFFIXES = (".h5", ".hdf5", ".npz")

Embedding = NDArray[np.float32]


@dataclass(frozen=True)
class Contents:
    """All that is known about a file before its embeddings are."""

    records: Records
    weights: Weights
    layer: str
    per_residue: bool
    mean_pool: bool
    rule: SeqLen
    precision: str

    @property
    def seq_lens(self) -> list[int]:
        first = self.weights.first_seq_len
        by_length = {n: padded_length(n, self.rule, first) for n in set(self.records.lengths)}
        return [by_length[length] for length in self.records.lengths]

    @property
    def width(self) -> int:
        by_residue = self.per_residue or self.mean_pool
        return sum(x.width for x in select_layers(self.weights.config, self.layer, by_residue))

    @property
    def metadata(self) -> dict[str, str | int]:
        return {
            **stamp(EMBEDDINGS),
            "weights_origin": self.weights.origin,
            "weights_sha256": self.weights.sha256,
            "sequences_sha256": self.records.sha256.hexdigest(),
            "layer": self.layer,
            "per_residue": self.per_residue,
            "pooling": "mean" if self.mean_pool else "none",
            "seq_len_rule": str(self.rule),
            "precision": self.precision,
            "skipped": self.records.skipped_as_json(),
        }


def write_embeddings(target: Path, contents: Contents, embeddings: Iterable[Embedding]) -> None:
    write = _write_npz if target.suffix.lower() == ".npz" else _write_hdf5
    with atomic_output(target) as partial:
        write(partial, contents, embeddings)


def dataset_name(record_id: str) -> str:
    """The id, less what HDF5 reads as a path. urllib.parse.unquote gives it back."""
    return "%2E" if record_id == "." else record_id.replace("%", "%25").replace("/", "%2F")


class _DeferredFailure(io.FileIO):
    """Keeps a failed write from HDF5, which crashes the process when it closes after one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


class _DatasetWriter:
    """Adds datasets through h5py's low level, which takes a third of the time of its usual one."""

    def __init__(self, file: Any) -> None:
        import h5py

        self._h5py, self._root = h5py, file["/"].id
        self._scalar = h5py.h5s.create(h5py.h5s.SCALAR)
        self._space_of = functools.cache(h5py.h5s.create_simple)
        self._settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        self._settings.set_obj_track_times(False)
        self._id, self._seq_len = np.empty((), h5py.string_dtype()), np.empty((), "<i8")
        self._attributes = [
            (name, value, h5py.h5t.py_create(value.dtype, True), h5py.h5t.py_create(value.dtype))
            for name, value in ((b"original_id", self._id), (b"seq_len", self._seq_len))
        ]

    def add(self, record_id: str, seq_len: int, values: Embedding) -> None:
        h5py = self._h5py
        floats, space = h5py.h5t.IEEE_F32LE, self._space_of(values.shape)
        name = dataset_name(record_id).encode()
        dataset = h5py.h5d.create(self._root, name, floats, space, self._settings)
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values, "<f4"), floats)
        self._id[()], self._seq_len[()] = record_id, seq_len
        for key, value, stored_as, held_as in self._attributes:
            h5py.h5a.create(dataset, key, stored_as, self._scalar).write(value, held_as)


def _write_hdf5(path: Path, contents: Contents, embeddings: Iterable[Embedding]) -> None:
    import h5py

    with _DeferredFailure(path, "w+") as raw, h5py.File(raw, "w", track_order=True) as file:
        file.attrs.update(contents.metadata)
        writer = _DatasetWriter(file)
        for record in zip(contents.records.ids, contents.seq_lens, embeddings, strict=True):
            writer.add(*record)
            if raw.failure:
                break
    if raw.failure:
        raise raw.failure


def _write_npz(path: Path, contents: Contents, embeddings: Iterable[Embedding]) -> None:
    arrays = {"seq_len": contents.seq_lens, **contents.metadata}
    n_rows = len(contents.records.ids)
    if contents.per_residue:
        arrays["offsets"] = np.cumsum([0, *contents.records.lengths]).tolist()
        n_rows = sum(contents.records.lengths)
    with zipfile.ZipFile(path, "w") as archive:
        _write_ids(archive, contents.records.ids)
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(values), allow_pickle=False)
        # np.savez would need every embedding in memory at once.
        with archive.open("embeddings.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (n_rows, contents.width)}
            np.lib.format.write_array_header_1_0(member, header)
            for _, embedding in zip(contents.records.ids, embeddings, strict=True):
                member.write(np.ascontiguousarray(embedding, dtype="<f4").data)


def _write_ids(archive: zipfile.ZipFile, ids: list[str]) -> None:
    """NumPy pads every id to the longest, so they are compressed, and never all held at once."""
    dtype = f"<U{max(map(len, ids))}"
    entry = zipfile.ZipInfo("ids.npy")
    entry.compress_type = zipfile.ZIP_DEFLATED
    with archive.open(entry, "w", force_zip64=True) as member:
        header = {"descr": dtype, "fortran_order": False, "shape": (len(ids),)}
        np.lib.format.write_array_header_1_0(member, header)
        for start in range(0, len(ids), 1000):
            member.write(np.array(ids[start : start + 1000], dtype).tobytes())
