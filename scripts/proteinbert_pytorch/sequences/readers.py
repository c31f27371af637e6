"""Streams the entries of any file of sequences, as they are written.

FASTA, tables and bare lists are told apart by their content. Any other format must be named.
"""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import ProteinBertError
from ..files.formats import describe_failed_download
from .entries import MAX_CELL, Entry, ReadOptions
from .tables import (
    HEADER_WITHIN_LINES,
    LABEL_NAMES,
    SPLIT_NAMES,
    has_header,
    is_sequence_name,
    split_mark,
    table_entries,
)
from .text import naming, read_lines
from .variants import is_variant

log = logging.getLogger(__name__)

_COMMENT_MARKS = (";", "#")
# Spaces only between blocks of ten: any other could separate a name from its sequence.
_SEQUENCE = re.compile(r"([A-Za-z.\-]{10} )*[A-Za-z.\-*]+")
_WRAPPING_WIDTHS = (60, 70, 80)
_HEADER_FIELD = re.compile(r'(\w+)=("[^"]*"|\S*)')
_NUCLEIC_HEADER = re.compile(r"\bmol:(na|dna|rna)\b")  # as in the PDB's list of chains


def read_entries(path: Path, columns: ReadOptions) -> Iterator[Entry]:
    columns.check()
    with naming(path):
        if columns.format and columns.format.lower() != "fasta":
            from .other_formats import biopython_entries  # Bio.SeqIO is slow to import

            _check_without_columns(columns.format, columns)
            yield from biopython_entries(path, columns)
        else:
            yield from _entries(path, read_lines(path, columns), columns)


def _entries(path: Path, lines: Iterator[str], options: ReadOptions) -> Iterator[Entry]:
    top = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    if not any(map(_has_content, top)):  # a long preamble is counted, and not held
        n_passed, line = next(((n, x) for n, x in enumerate(lines) if _has_content(x)), (0, ""))
        passed = itertools.repeat("\n", n_passed)
        lines = itertools.chain(passed, [line], lines)
        first = line
    else:
        first = next(filter(_has_content, top))
    if not first and not "".join(top).strip():
        raise ProteinBertError("it is empty")
    if kind := describe_failed_download(first.encode() or b"#"):
        raise ProteinBertError(f"it is {kind}, not a file of sequences")
    every_line = itertools.chain(top, lines)
    if first.lstrip().startswith(">"):
        _check_without_columns("FASTA", options._replace(labelled=False, label=None))
        return _fasta_entries(every_line, options)
    if options.format:
        raise ProteinBertError("--format is fasta, but it does not start with >")
    if options.id_from in ("word", "header"):
        raise ProteinBertError(
            f"it has no FASTA headers for --id-from {options.id_from}. A table takes --id-column"
        )
    second = "".join(itertools.islice(filter(_has_content, top), 1, 2))
    is_open = not (options.names_columns or options.labelled)
    if is_open and not has_header([first], options) and is_bare_list([*top, first]):
        return bare_entries(every_line)
    if is_open and is_variant(second if first.strip().upper() == "WT" else first):
        filled = ((at, x.strip()) for at, x in enumerate(every_line, start=1) if x.strip())
        return (Entry(f"row{n}", x, f"line {at}") for n, (at, x) in enumerate(filled, start=1))
    return table_entries(path, every_line, options)


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(_COMMENT_MARKS)


def _check_without_columns(kind: str, options: ReadOptions) -> None:
    if options.labelled:
        raise ProteinBertError(
            f"it is {kind}, which has no labels: use a table with a label column"
        )
    if options.names_columns:
        raise ProteinBertError(f"it is {kind}, so --seq-column and --id-column do not apply")


def header_id(header: str, number: int, id_from: str | None) -> str:
    if id_from == "number":
        return f"row{number}"
    return header.strip() if id_from == "header" else (header.split(None, 1) or [""])[0]


def _fasta_entries(lines: Iterable[str], options: ReadOptions) -> Iterator[Entry]:
    for number, (header, text, problem) in enumerate(_fasta_records(lines), start=1):
        name = header_id(header, number, options.id_from)
        is_nucleic = "mol:" in header and bool(_NUCLEIC_HEADER.search(header))
        entry = Entry(name, text, f"record {number}", problem, "", is_nucleic)
        yield _with_header_fields(entry, header, options) if options.labelled else entry


def _with_header_fields(entry: Entry, header: str, options: ReadOptions) -> Entry:
    """Read fields such as TARGET=1 SET=train, which FLIP and others put in headers."""
    fields = {
        key.casefold(): text.strip('"').rstrip(",") for key, text in _HEADER_FIELD.findall(header)
    }

    def first_of(named: str | None, usual: Iterable[str | None]) -> str | None:
        names = [named] if named else filter(None, usual)
        return next((fields[name.casefold()] for name in names if name.casefold() in fields), None)

    label = first_of(options.label, [options.remembered.label_column, *LABEL_NAMES])
    if label is None and entry.place == "record 1":
        raise ProteinBertError(
            "it is FASTA, and its first header has no label such as "
            f"{options.label or 'TARGET'}=1. Name the field with --label-column, use a table, "
            "or give two FASTA files or more, one per class"
        )
    split, remembered = None, options.remembered.split_column
    if (options.split or remembered) != "none":
        split = first_of(options.split, [remembered, *SPLIT_NAMES])
    return entry._replace(
        problem=entry.problem or ("no label in its header" if label is None else None),
        label=label or "",
        split=split_mark(split or "", fields.get("validation", "")),
        group=first_of(options.group, []) or "",
    )


def _fasta_records(lines: Iterable[str]) -> Iterator[tuple[str, str, str | None]]:
    """Yield each header, text and problem. Biopython's parser hides spaces, and has no limit."""
    header: str | None = None
    problem: str | None = None
    pieces: list[str] = []
    size = 0
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line[0] in _COMMENT_MARKS:
            continue
        residues, starts_record, next_header = line.partition(">")
        pieces.append(residues)
        size += len(residues)
        if size > MAX_CELL:
            raise ProteinBertError(
                f"the record {str(header)[:40]!r} is past the limit of {MAX_CELL} characters"
            )
        if not starts_record:
            continue
        joined = None
        if residues:
            both = " and ".join(
                header_id(str(text), 0, None)[:40] for text in (header, next_header)
            )
            joined = f"a header is inside line {number}, between {both}: add a line break before >"
        if header is not None:
            yield header, "\n".join(pieces), problem or joined
        header, problem, pieces, size = next_header, joined, [], 0
    if header is not None:
        yield header, "\n".join(pieces), problem


def is_bare_list(top: list[str]) -> bool:
    first, *others = dict.fromkeys(line.strip() for line in top if line.strip())
    is_heading = not first.isupper() and bool(others) and all(map(str.isupper, others))
    most_fit = sum(bool(_SEQUENCE.fullmatch(line)) for line in others) >= len(others) / 2
    has_columns = any(not _SEQUENCE.fullmatch(x) and has_header([x], ReadOptions()) for x in others)
    return bool(_SEQUENCE.fullmatch(first)) and most_fit and not is_heading and not has_columns


def bare_entries(lines: Iterable[str]) -> Iterator[Entry]:
    widths: Counter[int] = Counter()
    width = 0
    filled = ((at, line.strip()) for at, line in enumerate(lines, start=1) if line.strip())
    for number, (at, text) in enumerate(filled, start=1):
        if number == 1:
            log.info("there is no header, so each line is a sequence, from %r on", text[:20])
        width = len(text.replace(" ", ""))
        widths[width] += 1
        problem = None
        if len(text.split(maxsplit=1)) > 1 and not _SEQUENCE.fullmatch(text):
            problem = "more than one word, in a file of one sequence per line"
        elif not text.isupper() and is_sequence_name(text):
            problem = "a column's name, below the first line: remove any title above it"
        yield Entry(f"row{number}", text, f"line {at}", problem)
    widest = max(widths)
    if len(widths) == 2 and width < widest and widths[width] == 1 and widest in _WRAPPING_WIDTHS:
        raise ProteinBertError(
            f"it could be one sequence wrapped at {widest}, or one sequence per line. Put a line "
            "above it: >name for the first, or the word sequence for the second"
        )
