"""Writes CSV in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .files import atomic_output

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
