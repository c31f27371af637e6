"""An Excel workbook's sheet as tab-separated lines, so that it is read as any other table."""

import csv
import datetime
import io
import itertools
import logging
import warnings
from collections.abc import Iterator
from typing import Any

from ..errors import ProteinBertError
from .entries import Columns
from .tables import HEADER_WITHIN_LINES, has_header

log = logging.getLogger(__name__)


def sheet_lines(contents: bytes, columns: Columns) -> Iterator[str]:
    """Of the only sheet with anything in it, or else the only one with a column of sequences."""
    import openpyxl  # it takes a third of a second

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
    except Exception as error:  # openpyxl has no one class for another kind of archive
        raise ProteinBertError(
            "it is a zip archive, but not a whole Excel workbook. Unpack it, or save it as .xlsx"
        ) from error
    tops = {s.title: list(itertools.islice(_lines(s), HEADER_WITHIN_LINES)) for s in book}
    filled = [title for title, top in tops.items() if "".join(top).strip()]
    fitting = [title for title in filled if has_header(tops[title], columns)] or filled
    if len(fitting) > 1:
        raise ProteinBertError(
            f"any of the sheets {', '.join(map(repr, fitting))} could be meant. "
            "Save the one that you want as a file of its own"
        )
    for title in fitting:
        log.info("reading the sheet %r", title)
        yield from _lines(book[title])


def _lines(sheet: Any) -> Iterator[str]:
    sheet.reset_dimensions()  # some programs declare too few rows, and the rest would be lost
    for row in sheet.iter_rows(values_only=True):
        cells = list(map(_text, row))
        line = io.StringIO()
        csv.writer(line, "excel-tab").writerow(cells if any(cells) else [])
        yield line.getvalue()


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else " ".join(str(value).splitlines())
