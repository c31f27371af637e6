"""Streams the entries of any file of sequences, as they are written. The content tells the form."""

import contextlib
import io
import itertools
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from Bio.SeqIO.FastaIO import SimpleFastaParser
from xopen import xopen

from ..errors import ProteinBertError
from ..files.formats import OLD_OFFICE_MAGIC, ZIP_MAGIC, describe_failed_download
from ..files.paths import STDIN
from .entries import Columns, Entry
from .tables import HEADER_WITHIN_LINES, has_header, table_entries
from .workbook import sheet_lines

log = logging.getLogger(__name__)

_COMMENT_MARKS = (";", "#")
_NOT_UTF8 = (
    "it is not UTF-8 text (UTF-16 or an older code page, perhaps). "
    "Save it as UTF-8; in Excel, as 'CSV UTF-8' or as a workbook"
)


def read_entries(path: Path, columns: Columns) -> Iterator[Entry]:
    with naming(path):
        yield from _entries(path, read_lines(path, columns), columns)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot read {path}: {error}") from error


def read_lines(path: Path, columns: Columns) -> Iterator[str]:
    """Of a text file, compressed or not, or of the workbook's sheet that has those columns."""
    if path == STDIN and sys.stdin.isatty():
        raise ProteinBertError("nothing is piped into the command")
    try:
        source = sys.stdin.buffer if path == STDIN else path
        with xopen(source, "rb", threads=0) as unpacked:
            file = io.BufferedReader(cast(io.RawIOBase, unpacked))
            head = file.peek(len(ZIP_MAGIC))
            if head.startswith(OLD_OFFICE_MAGIC):
                raise ProteinBertError(
                    "it is an .xls workbook, or one with a password: save it as a plain .xlsx"
                )
            if head.startswith(ZIP_MAGIC):
                yield from sheet_lines(file.read(), columns)
                return
            for line in io.TextIOWrapper(file, "utf-8"):
                if "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff")  # joined files have one mark each
    except UnicodeError as error:
        raise ProteinBertError(_NOT_UTF8) from error
    except EOFError as error:
        raise ProteinBertError("it is cut off: the download or copy did not finish") from error
    except Exception as error:  # each decompressor has its own class
        raise ProteinBertError(str(error)) from error


def _entries(path: Path, lines: Iterator[str], columns: Columns) -> Iterator[Entry]:
    top = []
    for line in lines:
        top.append(line)
        if line.strip() and not line.startswith(_COMMENT_MARKS):
            break
    if not "".join(top).strip():
        raise ProteinBertError("it is empty")
    if kind := describe_failed_download(top[-1].encode()):
        raise ProteinBertError(f"it is {kind}, not a file of sequences")
    is_fasta = top[-1].lstrip().startswith(">")
    top += itertools.islice(lines, HEADER_WITHIN_LINES)
    every_line = itertools.chain(top, lines)
    if is_fasta and columns.labelled:
        raise ProteinBertError("it is FASTA, which has no labels: use a table with a label column")
    if is_fasta and columns != Columns():
        raise ProteinBertError("it is FASTA, so --seq-column and --id-column do not apply")
    if is_fasta:
        return _fasta_entries(every_line)
    if columns == Columns() and not has_header(top, columns) and is_bare_list(top):
        return bare_entries(every_line)
    return table_entries(path, every_line, columns)


def _fasta_entries(lines: Iterable[str]) -> Iterator[Entry]:
    content = (line.lstrip() for line in lines if line.strip())
    uncommented = (line for line in content if not line.startswith(_COMMENT_MARKS))
    for number, (title, text) in enumerate(SimpleFastaParser(uncommented), start=1):
        first_word = next(iter(title.split()), "")
        yield Entry(first_word, text, f"record {number}")


# Spaces only between blocks of ten: any other could separate a name from its sequence.
_SEQUENCE = re.compile(r"([A-Za-z.\-]{10} )*[A-Za-z.\-*]+")
_WRAPPING_WIDTHS = (60, 70, 80)


def is_bare_list(top: list[str]) -> bool:
    first, *others = [line.strip() for line in top if line.strip()]
    is_heading = not first.isupper() and bool(others) and all(map(str.isupper, others))
    most_fit = sum(bool(_SEQUENCE.fullmatch(line)) for line in others) >= len(others) / 2
    return bool(_SEQUENCE.fullmatch(first)) and most_fit and not is_heading


def bare_entries(lines: Iterable[str]) -> Iterator[Entry]:
    widths: Counter[int] = Counter()
    width = 0
    filled = ((at, line.strip()) for at, line in enumerate(lines, start=1) if line.strip())
    for number, (at, text) in enumerate(filled, start=1):
        if number == 1:
            log.info("there is no header, so each line is a sequence, from %r on", text[:20])
        width = len(text.replace(" ", ""))
        widths[width] += 1
        is_split = len(text.split()) > 1 and not _SEQUENCE.fullmatch(text)
        problem = "more than one word, in a file of one sequence a line" if is_split else None
        yield Entry(f"row{number}", text, f"line {at}", problem)
    widest = max(widths)
    if len(widths) == 2 and width < widest and widths[width] == 1 and widest in _WRAPPING_WIDTHS:
        raise ProteinBertError(
            f"it could be one sequence wrapped at {widest}, or one sequence a line. Put a line "
            "above it: >name for the first, or the word sequence for the second"
        )
