"""Checks a whole input file before any work starts, and keeps its clean records on disk."""

import contextlib
import hashlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from ..errors import ProteinBertError, bullet_list
from ..files.paths import PathLike, input_path, sequences_path
from ..spec.tokens import SeqLen
from .cleaning import ALIGNMENT_SAMPLE, SequenceCleaner
from .entries import (
    MAX_CELL,
    MAX_ID,
    Entry,
    Label,
    Layout,
    ReadOptions,
    Skipped,
    is_spelt_out,
    warn_of_skipped,
)
from .parts import Parts
from .readers import read_entries
from .seen_ids import SeenIds
from .variants import as_proteins

_ENOUGH_TO_REFUSE = 100  # invalid records; a huge wrong file is then not read to its end


@dataclass
class Records:
    """The valid records, in input order. Only ids and lengths are held in memory."""

    _spool: IO[str]
    ids: list[str] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    labels: list[tuple[str, Label]] = field(default_factory=list)  # place and text, if asked for
    skipped: list[Skipped] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)  # see SequenceCleaner
    sha256: Any = field(default_factory=hashlib.sha256)  # of the sequences, a line each
    marks: list[tuple[str, str]] = field(default_factory=list)  # split and group, with the labels
    layout: Layout | None = None
    rows: list[tuple[Sequence[str], bool]] = field(default_factory=list)  # cells, and if valid
    # With `parts`, the sequences go there. Without `lists_ids` too, no memory grows with the input.
    parts: Parts | None = None
    lists_ids: bool = True
    n_added: int = 0

    @property
    def n_valid(self) -> int:
        return len(self.ids) or self.n_added

    def add(self, name: str, residues: str) -> None:
        self.n_added += 1
        self.sha256.update(f"{residues}\n".encode())
        if self.lists_ids:
            self.ids.append(name)
            self.lengths.append(len(residues))
        if self.parts:
            self.parts.add(name, residues)
        else:
            self._spool.write(residues + "\n")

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


def open_records(
    path: PathLike,
    *,
    seq_len: SeqLen = "auto",
    skip_invalid: bool = False,
    columns: ReadOptions | None = None,
    parts: Parts | None = None,
    lists_ids: bool = True,
) -> contextlib.AbstractContextManager[Records]:
    """Read `path` once, so that a pipe works too, and refuse it if a record is invalid."""
    source, options = sequences_path(path), columns or ReadOptions()
    entries = read_entries(source, options)
    return checked_records(str(source), entries, seq_len, skip_invalid, options, parts, lists_ids)


def read_wild_type(source: PathLike) -> str:
    """Read the one protein of a file. A sequence itself is taken too."""
    if is_spelt_out(str(source)):
        return str(source)
    with open_records(input_path(source, "the wild type's file")) as records:
        if len(records.ids) > 1:
            raise ProteinBertError(
                f"--wild-type needs one protein, and {source} has {len(records.ids)}"
            )
        return next(records.sequences())


@contextlib.contextmanager
def checked_records(
    source: str,
    entries: Iterable[Entry],
    seq_len: SeqLen,
    skip_invalid: bool,
    options: ReadOptions,
    parts: Parts | None = None,
    lists_ids: bool = True,
) -> Iterator[Records]:
    """Every entry ends up either among the records or in their list of skipped ones."""
    proteins = as_proteins(source, entries, options, skip_invalid)
    chunks = iter(lambda: _next_chunk(proteins), [])
    sample = next(chunks, [])
    cleaner = SequenceCleaner(seq_len, [entry.text for entry in sample if not entry.problem])
    repeats: list[str] = []
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        records = Records(spool, parts=parts, lists_ids=lists_ids)
        with contextlib.closing(SeenIds()) as seen:
            for entry in _with_ids_checked(itertools.chain([sample], chunks), seen, repeats):
                _take(entry, records, cleaner, options)
                if len(repeats if skip_invalid else records.skipped) >= _ENOUGH_TO_REFUSE:
                    break
        if parts:
            parts.end_part()
        _refuse_if_invalid(source, records, repeats, skip_invalid)
        warn_of_skipped(source, records.skipped)
        cleaner.report(source)
        records.counts = dict(cleaner.counts)
        spool.flush()
        yield records


def _with_ids_checked(
    chunks: Iterable[list[Entry]], seen: SeenIds, repeats: list[str]
) -> Iterator[Entry]:
    """Mark each copy of an earlier record. Ids that differing records share go to `repeats`."""
    for chunk in chunks:
        sightings = [
            (x.id[: MAX_ID + 1], x.place, hash((x.text.replace("\n", ""), x.label))) for x in chunk
        ]
        firsts = seen.first_sightings(sightings)
        for entry, sighting, first in zip(chunk, sightings, firsts, strict=True):
            if len(entry.id) > MAX_ID:
                problem = f"its id has {len(entry.id)} characters, and the limit is {MAX_ID}"
                entry = entry._replace(id=f"{entry.id[:40]}...", problem=problem)
            elif first != sighting and entry.id:
                _, place, contents = first
                if contents != sighting[2]:
                    repeats.append(f"{entry.id[:80]}: {place} and {entry.place}")
                if place != entry.place:
                    entry = entry._replace(problem=f"a copy of {place}")
            yield entry


def _take(entry: Entry, records: Records, cleaner: SequenceCleaner, options: ReadOptions) -> None:
    n_before, records.layout = records.n_added, entry.layout
    try:
        if entry.problem or not entry.id:
            raise ProteinBertError(entry.problem or "no id")
        records.add(entry.id, cleaner.clean(entry.text, entry.id, entry.is_nucleic))
        if options.labelled:
            records.labels.append((entry.place, entry.label))
            records.marks.append((entry.split, entry.group))
    except ProteinBertError as error:
        records.skipped.append(Skipped(entry.id, entry.place, str(error)))
    if options.keep_cells:
        if not entry.layout:
            raise ProteinBertError("--keep-columns needs a table, and the input is not one")
        records.rows.append((entry.cells, records.n_added > n_before))


def _next_chunk(entries: Iterator[Entry]) -> list[Entry]:
    chunk, size = [], 0
    for entry in itertools.islice(entries, ALIGNMENT_SAMPLE):
        chunk.append(entry)
        size += len(entry.text) + len(entry.id) + len(entry.label)
        if entry.cells:
            size += sum(map(len, entry.cells)) + len(entry.cells)
        if size > 10 * MAX_CELL:
            break
    return chunk


def _refuse_if_invalid(
    source: str, records: Records, repeats: list[str], skip_invalid: bool
) -> None:
    invalid = bullet_list([str(record) for record in records.skipped])
    if repeats:
        raise ProteinBertError(
            f"{source} repeats ids, for records that differ:\n{bullet_list(repeats)}\n"
            "An id is a FASTA header's first word, or a table's --id-column. Pass --id-from header "
            "to use whole headers, or --id-from number to number the records. --skip-invalid "
            "cannot choose between them"
        )
    if not skip_invalid and len(records.skipped) >= _ENOUGH_TO_REFUSE:
        invalid += f", up to {records.skipped[-1].place}, where checking stopped"
    elif not records.n_valid:
        raise ProteinBertError(f"{source} has no valid records\n{invalid}".rstrip())
    if records.skipped and not skip_invalid:
        raise ProteinBertError(
            f"{source} has invalid records:\n{invalid}\n"
            "Correct them, or pass --skip-invalid to go on without them"
        )
