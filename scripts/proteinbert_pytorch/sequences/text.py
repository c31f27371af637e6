"""Turns a file, compressed or not, into lines of a bounded length."""

import contextlib
import io
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from ..errors import ProteinBertError, warn
from ..files.formats import HEAD_BYTES, OLD_OFFICE_MAGIC, PARQUET_MAGIC, ZIP_MAGIC, read_head
from ..files.paths import STDIN, parquet_files
from .entries import MAX_LINE, ReadOptions
from .workbook import MAX_WORKBOOK_BYTES, sheet_lines


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ProteinBertError as error:
        raise ProteinBertError(f"cannot read {path}: {error}") from error


@contextlib.contextmanager
def open_bytes(path: Path, encoding: str | None) -> Iterator[io.BufferedReader]:
    """Open a file and unpack it. Whatever fails while it is read becomes one clear message."""
    if path == STDIN and sys.stdin.isatty():
        raise ProteinBertError("nothing is piped into the command")
    try:
        with contextlib.ExitStack() as stack:
            source = sys.stdin.buffer
            if path != STDIN:  # by its descriptor, or xopen would believe a name such as .gz
                source = stack.enter_context(os.fdopen(os.open(path, os.O_RDONLY), "rb"))
            unpacked = stack.enter_context(xopen(source, "rb", threads=0))
            yield io.BufferedReader(cast(io.RawIOBase, unpacked))
    except (ProteinBertError, Warning, MemoryError):
        raise
    except UnicodeError as error:
        raise ProteinBertError(
            f"it is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, such as "
            "utf-16 (Excel's 'Unicode text'), gbk or cp1252. Or save it as UTF-8"
        ) from error
    except EOFError as error:
        raise ProteinBertError("it is cut off: the download or copy did not finish") from error
    except Exception as error:  # each decompressor has its own class
        raise ProteinBertError(str(error)) from error


def decoded(file: IO[bytes], encoding: str | None) -> io.TextIOWrapper:
    try:
        return io.TextIOWrapper(file, encoding or "utf-8")
    except LookupError:
        raise ProteinBertError(
            f"--encoding {encoding!r} is not a text encoding. Examples: utf-16, gbk, cp1252"
        ) from None


def read_lines(path: Path, columns: ReadOptions) -> Iterator[str]:
    """Yield the lines of a text file, of a Parquet table, or of a workbook's fitting sheet."""
    if path.is_dir() or (path.is_file() and path != STDIN and _is_parquet(read_head(path))):
        yield from _parquet_lines(path, parquet_files(path), columns)
        return
    with open_bytes(path, columns.encoding) as file:
        head = file.peek(len(ZIP_MAGIC))
        if head.startswith(OLD_OFFICE_MAGIC):
            raise ProteinBertError(
                "it is an .xls workbook, or one with a password: save it as a plain .xlsx"
            )
        if _is_parquet(head):  # piped or compressed, so it has to be held to be read from its end
            if len(contents := file.read(MAX_WORKBOOK_BYTES + 1)) > MAX_WORKBOOK_BYTES:
                raise ProteinBertError(
                    "Parquet of this size cannot be piped or packed: name the file"
                )
            yield from _parquet_lines(path, [contents], columns)
            return
        if head.startswith(ZIP_MAGIC):
            if columns.encoding:
                warn(f"{path} is a workbook, so --encoding has no effect on it")
            yield from sheet_lines(file.read(MAX_WORKBOOK_BYTES + 1), columns)
            return
        text = decoded(file, columns.encoding)
        for number in itertools.count(1):
            if not (line := text.readline(MAX_LINE + 1)):
                return
            if "\0" in line:
                raise ProteinBertError(
                    f"line {number} has a NUL byte, which text never has. Remove it, for example "
                    "with `tr -d '\\000'`. If the file is UTF-16, pass --encoding utf-16-le"
                )
            if len(line) > MAX_LINE:
                raise ProteinBertError(f"line {number} is past the limit of {MAX_LINE} characters")
            yield line.removeprefix("\ufeff")  # joined files have one mark each


def _is_parquet(head: bytes) -> bool:
    """A table's first name could be PAR1, but text has no NUL byte."""
    return head.startswith(PARQUET_MAGIC) and b"\0" in head[:HEAD_BYTES]


def _parquet_lines(path: Path, sources: Sequence[Path | bytes], how: ReadOptions) -> Iterator[str]:
    from .parquet_table import parquet_lines  # pyarrow is slow to import

    if how.encoding:
        warn(f"{path} is Parquet, so --encoding has no effect on it")
    return parquet_lines(sources)
