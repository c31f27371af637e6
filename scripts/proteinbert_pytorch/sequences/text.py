"""Turns a file, compressed or not, into lines of a bounded length."""

import contextlib
import io
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from ..errors import ProteinBertError, warn
from ..files.formats import OLD_OFFICE_MAGIC, ZIP_MAGIC
from ..files.paths import STDIN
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
    """Yield the lines of a text file, or of the workbook's sheet that has those columns."""
    with open_bytes(path, columns.encoding) as file:
        head = file.peek(len(ZIP_MAGIC))
        if head.startswith(OLD_OFFICE_MAGIC):
            raise ProteinBertError(
                "it is an .xls workbook, or one with a password: save it as a plain .xlsx"
            )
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
