"""An Excel workbook's sheet as tab-separated lines, so that it is read as any other table."""

import csv
import datetime
import functools
import io
import itertools
import logging
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import ProteinBertError
from .entries import MAX_CELL, MAX_LINE, ReadOptions
from .tables import HEADER_WITHIN_LINES, has_header, has_sequence_column

log = logging.getLogger(__name__)

MAX_WORKBOOK_BYTES = 256 << 20  # unpacked; openpyxl holds all of its text in memory


def sheet_lines(contents: bytes, columns: ReadOptions) -> Iterator[str]:
    """Yield the only sheet with anything in it, or else the only one with a column of sequences."""
    import openpyxl  # it takes a third of a second

    try:
        _check_sizes(contents)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
    except (ProteinBertError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no one class for another kind of archive
        raise ProteinBertError(
            "it is a zip archive, but not a whole Excel workbook. Unpack it, or save it as .xlsx"
        ) from error
    tops = {s.title: list(itertools.islice(_lines(s), HEADER_WITHIN_LINES)) for s in book}
    filled = [title for title, top in tops.items() if "".join(top).strip()]
    fitting = [title for title in filled if has_header(tops[title], columns)] or filled
    if not (columns.sequence or columns.wild_type):  # sequences come before variants
        fitting = [title for title in fitting if has_sequence_column(tops[title])] or fitting
    if len(fitting) > 1:
        raise ProteinBertError(
            f"any of the sheets {', '.join(map(repr, fitting))} could be meant. "
            "Save the one that you want as a file of its own"
        )
    for title in fitting:
        log.info("reading the sheet %r", title)
        yield from _lines(book[title])


def _check_sizes(contents: bytes) -> None:
    """Refuse a huge workbook or cell before openpyxl holds it."""
    too_large = ProteinBertError(
        f"the workbook is past the limit of {MAX_WORKBOOK_BYTES >> 20} MiB unpacked: save it as CSV"
    )
    if len(contents) > MAX_WORKBOOK_BYTES:
        raise too_large
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
            raise too_large
        for part in parts:
            with archive.open(part) as file:
                # A block with no tag in it lies inside one cell. A character takes up to 4 bytes.
                blocks = iter(functools.partial(file.read, 4 * MAX_CELL), b"")
                if any(len(block) == 4 * MAX_CELL and b"<" not in block for block in blocks):
                    raise ProteinBertError(f"a cell is past the limit of {MAX_CELL} characters")


def _lines(sheet: Any) -> Iterator[str]:
    sheet.reset_dimensions()  # some programs declare too few rows, and the rest would be lost
    for row in sheet.iter_rows(values_only=True):
        cells = list(map(_text, _without_empty_end(row)))
        if sum(map(len, cells)) > MAX_LINE:
            raise ProteinBertError(f"a row is past the limit of {MAX_LINE} characters")
        line = io.StringIO()
        csv.writer(line, "excel-tab").writerow(cells if any(cells) else [])
        yield line.getvalue()


def _without_empty_end(row: Sequence[object]) -> Iterator[object]:
    """A formatted but empty cell in the last column gives each row 16,384 cells."""
    n_left = len(row) - row.count(None)
    for value in row:
        if not n_left:
            return
        n_left -= value is not None
        yield value


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else " ".join(str(value).splitlines())
