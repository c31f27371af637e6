"""Files with one sequence a line, and nothing else."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ..errors import ProteinBertError
from .entry import Entry

log = logging.getLogger(__name__)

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
