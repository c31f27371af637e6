"""Streams the entries of a FASTA, CSV or TSV file, compressed or not, as they are written."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from Bio.SeqIO.FastaIO import SimpleFastaParser
from xopen import xopen

from ..errors import ProteinBertError
from .entry import Entry
from .sniff import describe_failed_download
from .tables import Columns, table_entries

_COMMENT_MARKS = (";", "#")
_NOT_UTF8 = (
    "it is not UTF-8 text (UTF-16, an older code page, or a workbook, perhaps). "
    "Save it as UTF-8; in Excel, as 'CSV UTF-8'"
)


def read_entries(path: Path, columns: Columns) -> Iterator[Entry]:
    try:
        yield from _entries(read_lines(path), columns)
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot read {path}: {error}") from error


def read_lines(path: Path) -> Iterator[str]:
    try:
        with xopen(path, "rt", encoding="utf-8", threads=0) as file:
            for line in file:
                if "\0" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff")  # joined files have one mark each
    except UnicodeError as error:
        raise ProteinBertError(_NOT_UTF8) from error
    except EOFError as error:
        raise ProteinBertError("it is cut off: the download or copy did not finish") from error
    except Exception as error:  # each decompressor has its own class
        raise ProteinBertError(str(error)) from error


def _entries(lines: Iterator[str], columns: Columns) -> Iterator[Entry]:
    """The content tells the format: FASTA if the first line that counts starts with >."""
    leading = []
    for line in lines:
        leading.append(line)
        if line.strip() and not line.startswith(_COMMENT_MARKS):
            break
    if not "".join(leading).strip():
        raise ProteinBertError("it is empty")
    if kind := describe_failed_download(leading[-1].encode()):
        raise ProteinBertError(f"it is {kind}, not a file of sequences")
    every_line = itertools.chain(leading, lines)
    if not leading[-1].lstrip().startswith(">"):
        return table_entries(every_line, columns)
    if columns.labelled:
        raise ProteinBertError("it is FASTA, which has no labels: use a table with a label column")
    if columns != Columns():
        raise ProteinBertError("it is FASTA, so --seq-column and --id-column do not apply")
    return _fasta_entries(every_line)


def _fasta_entries(lines: Iterable[str]) -> Iterator[Entry]:
    content = (line.lstrip() for line in lines if line.strip())
    uncommented = (line for line in content if not line.startswith(_COMMENT_MARKS))
    for number, (title, text) in enumerate(SimpleFastaParser(uncommented), start=1):
        first_word = next(iter(title.split()), "")
        yield Entry(first_word, text, f"record {number}")
