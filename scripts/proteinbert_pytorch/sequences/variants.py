"""Substitutions, written as A24G or A24G:L30P, with positions from 1."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import ProteinBertError, bullet_list
from .entries import Columns
from .readers import naming, read_lines
from .tables import HEADER_WITHIN_LINES, has_header, table_entries

STANDARD_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
MAX_SCANNED_RESIDUES = 5000  # the work grows with the square of the length
_COLUMN_NAMES = ("variant", "variants", "mutant", "mutants", "mutation", "mutations")


class Substitution(NamedTuple):
    wild_type: str
    position: int
    mutant: str

    def __str__(self) -> str:
        return f"{self.wild_type}{self.position}{self.mutant}"


Variant = tuple[Substitution, ...]


def every_single(seq: str) -> Iterator[Variant]:
    for position, residue in enumerate(seq, start=1):
        yield from (
            (Substitution(residue, position, to),) for to in STANDARD_RESIDUES if to != residue
        )


def read_variants(path: Path) -> list[str]:
    """A table's column of variants, or else the lines of a bare list."""
    with naming(path):
        lines = list(read_lines(path, Columns()))
        for columns in (Columns(sequence=name) for name in _COLUMN_NAMES):
            if has_header(lines[:HEADER_WITHIN_LINES], columns):
                entries = list(table_entries(path, iter(lines), columns))
                if bad := next((row for row in entries if row.problem or not row.text), None):
                    raise ProteinBertError(f"{bad.place}: {bad.problem or 'no variant'}")
                return [row.text for row in entries]
    return lines


def parse_variants(texts: Iterable[str], seq: str) -> list[Variant]:
    variants, problems = [], []
    for text in (word for line in texts for word in re.findall(r'[^\s,;"]+', line)):
        try:
            variants.append(_parse(text, seq))
        except ProteinBertError as error:
            problems.append(f"{text[:40]}: {error}")
    if problems or not variants:
        raise ProteinBertError(
            f"the variants cannot be used:\n{bullet_list(problems or ['there are none'])}"
        )
    return variants


def mutated(seq: str, variant: Variant) -> str:
    residues = list(seq)
    for change in variant:
        residues[change.position - 1] = change.mutant
    return "".join(residues)


def _parse(text: str, seq: str) -> Variant:
    changes = []
    for part in text.upper().split(":"):
        match = re.fullmatch(rf"([A-Z])([0-9]{{1,9}})([{STANDARD_RESIDUES}UX])", part.strip())
        if not match:
            raise ProteinBertError("expected a substitution such as A24G, or A24G:L30P")
        change = Substitution(match[1], int(match[2]), match[3])
        if not 1 <= change.position <= len(seq):
            raise ProteinBertError(f"positions run from 1 to {len(seq)}")
        if (actual := seq[change.position - 1]) != change.wild_type:
            raise ProteinBertError(
                f"position {change.position} is {actual}, not {change.wild_type}"
            )
        changes.append(change)
    if len({change.position for change in changes}) < len(changes):
        raise ProteinBertError("it changes one position twice")
    return tuple(changes)
