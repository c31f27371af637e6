"""Writes files. A file appears under its final name only when it is whole."""

import contextlib
import csv
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import ProteinBertError
from .paths import PathLike

_FORMULA = re.compile(r"[=+\-@\t\r].", re.DOTALL)
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    dialect = "excel-tab" if target.suffix.lower() == ".tsv" else "excel"
    with atomic_output(target) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, dialect, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def output_path(path: PathLike, suffixes: Iterable[str], inputs: Iterable[PathLike] = ()) -> Path:
    """Check, before the long work, that `path` can be written and would destroy no input."""
    target, suffixes = Path(path).expanduser(), tuple(suffixes)
    if target.suffix.lower() not in suffixes:
        raise ProteinBertError(f"the output {target} must end in {' or '.join(suffixes)}")
    if target.is_dir():
        raise ProteinBertError(f"the output {target} is a folder, not a file")
    if not target.parent.is_dir():
        raise ProteinBertError(f"the output folder {target.parent} does not exist: make it first")
    if not os.access(target.parent, os.W_OK):
        raise ProteinBertError(f"the output folder {target.parent} is not writable")
    if any(Path(source).expanduser().resolve() == target.resolve() for source in inputs):
        raise ProteinBertError(f"the output {target} is also an input: choose another name")
    return target


@contextlib.contextmanager
def atomic_output(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` only if the block succeeds."""
    target = target.resolve()  # write through a link rather than over it
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ProteinBertError(f"cannot write {target}: {cause}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(contents: object, target: Path) -> None:
    with atomic_output(target) as partial:
        partial.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n", "utf-8")
