"""Finds the header and the columns of a delimited table. Every cell stays text."""

import csv
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import ProteinBertError, warn
from ..spec.tokens import MAX_RESIDUES
from .entries import Columns, Entry

log = logging.getLogger(__name__)

_DELIMITERS = ",\t;|"
HEADER_WITHIN_LINES = 30
# Both are matched against names in lower case, less spaces and punctuation.
_SEQUENCE_NAME = re.compile(r"(protein|peptide|aa|aminoacid)?seq(uence)?s?(aa)?|peptide|primary")
_ID_NAMES = ("id", "seqid", "sequenceid", "proteinid", "identifier", "accession", "entry", "name")
_LABEL_NAMES = ("label", "labels", "target", "class", "y")


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    names: list[str]


def table_entries(path: Path, lines: Iterator[str], columns: Columns) -> Iterator[Entry]:
    top = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    line_number = 1
    try:
        header = _find_header(top, columns)
        if any(line.strip() for line in top[: header.lines_above]):
            warn(
                f"{path}: the header is on line {header.lines_above + 1}; what is above is ignored"
            )
        sequence_at, id_at = _column_indices(header.names, columns)
        label_at = _label_index(header.names, columns.label) if columns.labelled else None
        body = itertools.chain(top[header.lines_above + 1 :], lines)
        rows = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        first_line = line_number = header.lines_above + 2
        row_numbers = itertools.count(1)
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(header.names) - len(row))
            if any(cells):
                number = next(row_numbers)
                yield Entry(
                    id=f"row{number}" if id_at is None else cells[id_at],
                    text=cells[sequence_at],
                    place=f"data row {number}, line {line_number}",
                    problem=_row_problem(cells, header.names),
                    label="" if label_at is None else cells[label_at],
                )
            line_number = first_line + rows.line_num
    except csv.Error as error:
        raise ProteinBertError(f"line {line_number}: {error}. Check its quotes") from error


def has_header(top: list[str], columns: Columns) -> bool:
    try:
        return any(_matches(_split(line, 0).names, columns.sequence) for line in top)
    except csv.Error:
        return False


def _row_problem(cells: list[str], names: list[str]) -> str | None:
    if cells == names:
        return "the header again"  # or "seq" would pass for a peptide
    if any(cells[len(names) :]):
        return f"{len(cells)} cells, but the header has {len(names)}"
    return None


def _find_header(top: list[str], columns: Columns) -> _Header:
    splits = [_split(line, index) for index, line in enumerate(top)]
    candidates = [split for split in splits if _matches(split.names, columns.sequence)]
    if not candidates:
        widest = max(splits, key=lambda split: sum(map(bool, split.names)))
        wanted = repr(columns.sequence) if columns.sequence else "seq or sequence"
        lacks_labels = columns.labelled and not _label_indices(widest.names, columns.label)
        raise ProteinBertError(
            f"it does not start with > as FASTA does, and as a table it has no column called "
            f"{wanted}. Columns found: {_show(widest.names)}. Name one with --seq-column"
            + ", and one with --label-column"
            * lacks_labels
        )
    # A lone "Sequences" above a wider header is a title.
    return next((header for header in candidates if any(header.names[1:])), candidates[0])


def _split(line: str, index: int) -> _Header:
    """The line as a header, by the delimiter that gives it the most cells."""
    # The default would fail the whole file over a sequence that is only too long.
    csv.field_size_limit(max(csv.field_size_limit(), 100 * MAX_RESIDUES))
    options = []
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        options.append(_Header(index, delimiter, [cell.strip() for cell in cells]))
    # A TSV's names may hold commas, but a CSV's hold no tabs.
    return max(options, key=lambda h: (h.delimiter == "\t" and len(h.names) > 1, len(h.names)))


def _column_indices(names: list[str], columns: Columns) -> tuple[int, int | None]:
    sequence_at = _only(_matches(names, columns.sequence), names, "--seq-column")
    if columns.id is not None:
        return sequence_at, _only(_matches(names, columns.id), names, "--id-column")
    for usual in _ID_NAMES:
        if found := _matches(names, usual):
            id_at = _only(found, names, "--id-column")
            log.info("ids come from column %r", names[id_at])
            return sequence_at, id_at
    if len(names) > 1 and not columns.labelled:
        log.info("the ids are row1, row2, ...; --id-column takes them from a column")
    return sequence_at, None


def _label_index(names: list[str], wanted: str | None) -> int:
    found = _label_indices(names, wanted)
    if not (found or wanted):
        raise ProteinBertError(
            f"it has no column called label. Columns found: {_show(names)}. "
            "Name one with --label-column"
        )
    return _only(found, names, "--label-column")


def _label_indices(names: list[str], wanted: str | None) -> list[int]:
    return [i for name in ([wanted] if wanted else _LABEL_NAMES) for i in _matches(names, name)]


def _matches(names: list[str], wanted: str | None) -> list[int]:
    """Where the wanted column is; for None, where a column has a usual name for sequences."""
    if wanted is None:
        return [i for i, name in enumerate(names) if _SEQUENCE_NAME.fullmatch(_plain(name))]
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if _plain(name) == _plain(wanted)]


def _only(found: list[int], names: list[str], option: str) -> int:
    if len(found) != 1:
        fitting = f"{_show([names[i] for i in found])} all fit" if found else "no column fits"
        raise ProteinBertError(f"{fitting} {option}. Name one of: {_show(names)}")
    return found[0]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _show(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30])
