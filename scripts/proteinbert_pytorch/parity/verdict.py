"""The outcome of a comparison."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .gate import Difference, Tolerance


class Row(NamedTuple):
    """One array, or one line of a log."""

    stage: str  # inputs, weights, layers, outputs or log
    name: str
    problem: str | None = None
    difference: Difference | None = None


class Finding(NamedTuple):
    """A layer that is wrong by itself, rather than by what it was given."""

    layer: str
    side: str  # reference or candidate
    fault: str | None  # None where no known fault fits
    detail: str


@dataclass
class Verdict:
    precision: str
    tolerance: Tolerance
    rows: list[Row]
    findings: list[Finding] = field(default_factory=list)
    new_errors: dict[str, dict[str, float]] = field(default_factory=dict)  # by side, then layer
    notes: list[str] = field(default_factory=list)

    @property
    def first_failure(self) -> Row | None:
        return next((row for row in self.rows if row.problem), None)

    @property
    def passed(self) -> bool:
        return self.first_failure is None

    @property
    def first_divergence(self) -> str | None:
        row = self.first_failure
        if row is None:
            return None
        return row.name.partition("/")[0] if row.stage == "weights" else row.name

    @property
    def cause(self) -> Finding | None:
        """The finding at the first divergence or, if that layer only inherits, the earliest."""
        there = (found for found in self.findings if found.layer == self.first_divergence)
        return next(there, next(iter(self.findings), None))
