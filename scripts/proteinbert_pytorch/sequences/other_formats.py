"""Reads the sequence formats that --format names, through Biopython."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from Bio import BiopythonWarning, SeqIO

from ..errors import ProteinBertError, warn
from .entries import MAX_CELL, Entry, ReadOptions
from .text import decoded, open_bytes

MAX_RECORD_BYTES = 32 << 20  # Biopython holds a whole record, or a whole alignment, in memory
_READ_AS_BYTES = ("uniprot-xml", "seqxml")


class _Metered(io.RawIOBase):
    """Refuses to read on when too much has been read since the last record."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.since_record = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        n_read = self._file.readinto(buffer)
        self.since_record += n_read
        if self.since_record > MAX_RECORD_BYTES:
            raise ProteinBertError(
                f"one record or alignment is past the limit of {MAX_RECORD_BYTES >> 20} MiB for "
                "--format. Check the format's name, or convert the file to FASTA"
            )
        return n_read


def biopython_entries(path: Path, options: ReadOptions) -> Iterator[Entry]:
    name = str(options.format).lower()
    with open_bytes(path, options.encoding) as unpacked:
        meter = _Metered(unpacked)
        file = io.BufferedReader(meter)
        source = file if name in _READ_AS_BYTES else decoded(file, options.encoding or "utf-8-sig")
        number = 0
        for number, record in enumerate(_parsed(source, name), start=1):
            meter.since_record = 0
            yield _entry(record, number, options.id_from)
    if not number:
        raise ProteinBertError(f"Biopython finds no {name} record in it: check --format")


def _parsed(source: Any, name: str) -> Iterator[Any]:
    records = None
    while True:
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always", BiopythonWarning)
            try:
                records = records or iter(SeqIO.parse(source, name))
                record = next(records, None)
            except (ProteinBertError, UnicodeError, EOFError, MemoryError):
                raise
            except Exception as error:  # each parser fails in its own way
                raise ProteinBertError(
                    f"Biopython cannot read it as --format {name}: {str(error)[:300]}. Usual "
                    "formats: genbank, swiss, embl, stockholm, clustal, pir, pdb-seqres"
                ) from error
        for doubt in doubts:
            if issubclass(doubt.category, BiopythonWarning):
                warn(f"Biopython: {str(doubt.message)[:300]}")
        if record is None:
            return
        yield record


def _entry(record: Any, number: int, id_from: str | None) -> Entry:
    name = record.id
    if id_from == "number":
        name = f"row{number}"
    elif id_from == "header":
        described = record.description
        name = described if described.startswith(name) else f"{name} {described}".strip()
    if len(record) > MAX_CELL:
        raise ProteinBertError(f"record {number} is past the limit of {MAX_CELL} characters")
    if not record.seq.defined:
        return Entry(name, "", f"record {number}", "the record does not spell out its sequence")
    molecule = str(record.annotations.get("molecule_type"))
    return Entry(name, str(record.seq), f"record {number}", is_nucleic="NA" in molecule)
