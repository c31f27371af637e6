"""Proteins for pretraining, read from disk one at a time."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError
from ..files.formats import HDF5_MAGIC, read_head
from ..sequences.entries import ReadOptions
from ..sequences.records import Records, Skipped, open_records

_DATASETS = ("seqs", "seq_lengths", "annotation_masks", "test_set_mask", "included_annotations")
_FINGERPRINTED_RECORDS = 1000


class Corpus(Protocol):
    n_annotations: int | None  # None if it has no annotations
    skipped: list[Skipped]

    def __len__(self) -> int: ...

    def length(self, index: int) -> int: ...

    def record(self, index: int) -> tuple[str, NDArray[np.bool_] | None]:
        """Return the sequence, and the annotations that training may see."""

    def fingerprint(self) -> str: ...


@contextlib.contextmanager
def open_corpus(path: Path, columns: ReadOptions, skip_invalid: bool) -> Iterator[Corpus]:
    if path.is_file() and read_head(path).startswith(HDF5_MAGIC):
        if columns != ReadOptions() or skip_invalid:
            raise ProteinBertError(
                f"{path} is an HDF5 data set, so the options for reading text do not apply"
            )
        with h5py.File(path) as file:
            yield _Annotated(file)
    else:
        with open_records(path, columns=columns, skip_invalid=skip_invalid) as records:
            yield _Sequences(records)


class _Sequences:
    n_annotations: int | None = None

    def __init__(self, records: Records) -> None:
        self._records, self.skipped = records, records.skipped
        self._offsets = np.cumsum([0, *records.lengths]) + np.arange(len(records.ids) + 1)

    def __len__(self) -> int:
        return len(self._records.ids)

    def length(self, index: int) -> int:
        return self._records.lengths[index]

    def record(self, index: int) -> tuple[str, None]:
        return self._records.sequence_at(int(self._offsets[index]), self.length(index)), None

    def fingerprint(self) -> str:
        return str(self._records.sha256.hexdigest())


class _Annotated:
    """The official HDF5 data set. Its sequences are tokenized as they are, as in the original."""

    def __init__(self, file: Any) -> None:
        if missing := [name for name in _DATASETS if name not in file]:
            raise ProteinBertError(
                f"{file.filename} is not a pretraining set: it lacks {', '.join(missing)}"
            )
        self._seqs, self._lengths, self._masks, self._is_test, names = (file[n] for n in _DATASETS)
        self.n_annotations: int | None = len(names)
        self.skipped: list[Skipped] = []
        sizes = {len(self._seqs), len(self._lengths), len(self._is_test)}
        if len(sizes) > 1 or self._masks.shape != (len(self), len(names)):
            raise ProteinBertError(f"the datasets of {file.filename} differ in size")

    def __len__(self) -> int:
        return len(self._lengths)

    def length(self, index: int) -> int:
        return int(self._lengths[index])

    def record(self, index: int) -> tuple[str, NDArray[np.bool_] | None]:
        # The test mask marks proteins like the benchmarks', whose annotations would leak answers.
        annotations = None if self._is_test[index] else self._masks[index].astype(bool)
        return self._seqs.asstr()[index], annotations

    def fingerprint(self) -> str:
        """Digest a sample, since the whole set can take a terabyte."""
        digest = hashlib.sha256(str(self._masks.shape).encode())
        for index in range(0, len(self), len(self) // _FINGERPRINTED_RECORDS + 1):
            seq, annotations = self.record(index)
            digest.update(seq.encode() + (b"" if annotations is None else annotations.tobytes()))
        return digest.hexdigest()
