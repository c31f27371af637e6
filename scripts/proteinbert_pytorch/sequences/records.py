"""Checks a whole input file before any work starts, and keeps its clean records on disk."""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from ..errors import ProteinBertError, bullet_list, warn
from ..files.paths import PathLike, sequences_path
from ..spec.tokens import SeqLen
from .cleaning import SequenceCleaner
from .entries import Columns, Entry
from .readers import read_entries


class Skipped(NamedTuple):
    id: str
    place: str
    reason: str

    def __str__(self) -> str:
        return f"{self.place} ({self.id}): {self.reason}" if self.id else ": ".join(self[1:])


@dataclass
class Records:
    """The valid records, in input order. Only ids and lengths are held in memory."""

    _spool: IO[str]
    ids: list[str] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    labels: list[tuple[str, str]] = field(default_factory=list)  # place and text, if asked for
    skipped: list[Skipped] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # see SequenceCleaner
    sha256: Any = field(default_factory=hashlib.sha256)  # of the sequences, a line each

    def add(self, name: str, residues: str) -> None:
        self.ids.append(name)
        self.lengths.append(len(residues))
        self._spool.write(residues + "\n")
        self.sha256.update(f"{residues}\n".encode())

    def sequences(self) -> Iterator[str]:
        """Each call keeps its own place, so two can be read side by side."""
        offset = 0
        for length in self.lengths:
            yield self.sequence_at(offset, length)
            offset += length + 1

    def sequence_at(self, offset: int, length: int) -> str:
        """The spool has one sequence a line."""
        return os.pread(self._spool.fileno(), length, offset).decode()

    def skipped_as_json(self) -> str:
        return json.dumps([record._asdict() for record in self.skipped], ensure_ascii=False)


@contextlib.contextmanager
def open_records(
    path: PathLike,
    *,
    seq_len: SeqLen = "auto",
    skip_invalid: bool = False,
    columns: Columns | None = None,
) -> Iterator[Records]:
    """Read `path` once, so that a pipe works too, and refuse it if a record is invalid."""
    source = sequences_path(path)
    cleaner = SequenceCleaner(seq_len)
    first_seen: dict[str, tuple[str, int]] = {}  # an id's place, and a hash of its contents
    repeats = []
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        records = Records(spool)
        for entry in read_entries(source, columns or Columns()):
            contents = hash((entry.text, entry.label))
            if entry.id in first_seen:
                first_place, first_contents = first_seen[entry.id]
                if contents != first_contents:
                    repeats.append(f"{entry.id}: {first_place} and {entry.place}")
                entry = entry._replace(problem=f"a copy of {first_place}")
            elif entry.id:
                first_seen[entry.id] = entry.place, contents
            try:
                records.add(entry.id, _residues(entry, cleaner))
                if columns and columns.labelled:
                    records.labels.append((entry.place, entry.label))
            except ProteinBertError as error:
                records.skipped.append(Skipped(entry.id, entry.place, str(error)))

        invalid = bullet_list([str(record) for record in records.skipped])
        if repeats:
            raise ProteinBertError(
                f"{source} repeats ids, for records that differ:\n{bullet_list(repeats)}\n"
                "Give each its own id, which is a FASTA header's first word or a table's "
                "--id-column. --skip-invalid cannot choose between them"
            )
        if not records.ids:
            raise ProteinBertError(f"{source} has no valid records\n{invalid}".rstrip())
        if records.skipped and not skip_invalid:
            raise ProteinBertError(
                f"{source} has invalid records:\n{invalid}\n"
                "Correct them, or pass --skip-invalid to go on without them"
            )
        for record in records.skipped:
            warn(f"skipped {record}")
        cleaner.report()
        records.counts = dict(cleaner.counts)
        spool.flush()
        yield records


def _residues(entry: Entry, cleaner: SequenceCleaner) -> str:
    if entry.problem:
        raise ProteinBertError(entry.problem)
    if not entry.id:
        raise ProteinBertError("no id")
    return cleaner.clean(entry.text)
