"""Compares two printed logs: words exactly, and decimal numbers within a tolerance."""

import itertools
import re
from decimal import Decimal
from pathlib import Path

from ..errors import ProteinBertError
from .tolerance import Tolerance, difference
from .verdict import Row, Verdict

# Not next to a letter or a point, so that digests, ids and versions stay words.
_NUMBER = re.compile(
    r"(?<![\w.])([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?|nan|inf))(?!\w|\.\d)", re.IGNORECASE
)
_FEWEST_ROUNDED_DECIMALS = 3


def compare_logs(reference: Path, candidate: Path, precision: str, tolerance: Tolerance) -> Verdict:
    rows = []
    for ours, theirs in itertools.zip_longest(_lines(reference), _lines(candidate)):
        if ours is None or theirs is None:
            number, text = ours or theirs
            side = "candidate" if ours else "reference"
            rows.append(Row("log", f"line {number}", f"the {side} ends before {text[:80]!r}"))
            break
        rows.append(_row(f"line {ours[0]}", ours[1], theirs[1], tolerance))
    if not any(row.difference or row.problem for row in rows):
        rows.append(Row("log", "files", "they have no numbers in common"))
    note = "logs hold rounded summaries, which can hide a fault: traces are the proof"
    return Verdict(precision, tolerance, rows, notes=[note])


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeError as error:
        raise ProteinBertError(f"{path} is not npz, HDF5 or UTF-8 text") from error
    return [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()]


def _row(name: str, expected: str, found: str, tolerance: Tolerance) -> Row:
    parts = _NUMBER.split(expected), _NUMBER.split(found)
    words = [["".join(text.split()) for text in split[::2]] for split in parts]
    if words[0] != words[1]:
        return Row("log", name, f"the words differ: {expected[:100]!r} and {found[:100]!r}")
    pairs = list(zip(parts[0][1::2], parts[1][1::2], strict=True))
    if not pairs:
        return Row("log", name)
    gap = difference([float(a) for a, _ in pairs], [float(b) for _, b in pairs], tolerance)
    unequal = next((f"{a} and {b}" for a, b in pairs if not _agree(a, b, tolerance)), None)
    return Row("log", name, unequal and f"{unequal} do not agree, in {expected[:100]!r}", gap)


def _agree(first: str, second: str, tolerance: Tolerance) -> bool:
    expected, found = Decimal(first), Decimal(second)
    if not (expected.is_finite() and found.is_finite()):
        return False
    if all(text.lstrip("+-").isdigit() for text in (first, second)):
        return expected == found  # counts, lengths and tokens
    allowed = Decimal(tolerance.element) * (1 + abs(expected))
    # Two nearly equal values can round to neighbouring last digits.
    last_place = min(int(value.as_tuple().exponent) for value in (expected, found))
    if last_place <= -_FEWEST_ROUNDED_DECIMALS:
        allowed = max(allowed, Decimal(1).scaleb(last_place))
    return abs(expected - found) <= allowed
