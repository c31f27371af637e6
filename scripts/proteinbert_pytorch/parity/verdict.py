"""The outcome of a comparison, and its report as text or JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..errors import bullet_list, first_few
from .tolerance import Difference, Tolerance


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
    order_is_known: bool = True
    # The rest are for traces of any model, whose rows have the reference's names.
    pairs: dict[str, str] = field(default_factory=dict)  # to the candidate's names
    unpaired: dict[str, list[str]] = field(default_factory=dict)  # by side
    layer_of: dict[str, str] = field(default_factory=dict)  # for a weight or a fused activation

    @property
    def first_failure(self) -> Row | None:
        return next((row for row in self.rows if row.problem), None)

    @property
    def passed(self) -> bool:
        return self.first_failure is None

    @property
    def first_divergence(self) -> str | None:
        row = self.first_failure
        if row is None or not self.order_is_known:
            return None
        if row.name in self.layer_of:
            return self.layer_of[row.name]
        return row.name.partition("/")[0] if row.stage == "weights" else row.name

    @property
    def cause(self) -> Finding | None:
        """Pick the finding at the first divergence or, if it only inherits, the earliest."""
        there = (found for found in self.findings if found.layer == self.first_divergence)
        return next(there, next(iter(self.findings), None))


_MOST_PASSING_ROWS = 100


def verdict_as_json(verdict: Verdict) -> dict[str, Any]:
    failure, cause = verdict.first_failure, verdict.cause
    report = {
        "passed": verdict.passed,
        "first_divergence": verdict.first_divergence,
        "stage": failure and failure.stage,
        "problem": failure and failure.problem,
        "cause": cause and cause.fault,
        "verdict": "\n".join(_conclusion(verdict)),
        "precision": verdict.precision,
        "tolerance": verdict.tolerance._asdict(),
        "findings": [finding._asdict() for finding in verdict.findings],
        "new_errors": verdict.new_errors,
        "notes": verdict.notes,
        "order_is_known": verdict.order_is_known,
        "pairs": verdict.pairs,
        "unpaired": verdict.unpaired,
        "arrays": [
            {"name": row.name, "stage": row.stage, "passed": not row.problem}
            | {"problem": row.problem}
            | (asdict(row.difference) if row.difference else {})
            for row in verdict.rows
        ],
    }
    return dict(_without_nan(report))


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    for stage in dict.fromkeys(row.stage for row in verdict.rows):
        rows = [row for row in verdict.rows if row.stage == stage]
        failed = [row for row in rows if row.problem]
        yield f"{stage}: {len(rows) - len(failed)} of {len(rows)} agree"
        listed = [row for row in failed if not row.difference or stage == "log"]
        if listed:
            yield bullet_list([f"{row.name}: {row.problem}" for row in listed])
        if stage != "log":
            yield from _table(failed if len(rows) > _MOST_PASSING_ROWS else rows, verdict)
    for side, names in verdict.unpaired.items():
        if names:
            yield f"not paired, in the {side}: {first_few(names)}"
    yield from (f"note: {note}" for note in verdict.notes)
    for found in verdict.findings:
        if found != verdict.cause:
            yield f"also: {_sentence(found, verdict)}"
    yield from _conclusion(verdict)


def _table(rows: list[Row], verdict: Verdict) -> Iterator[str]:
    gaps = [(row, row.difference) for row in rows if row.difference]
    if not gaps:
        return
    width = max(len(row.name) for row, _ in gaps)
    new = verdict.new_errors.get("candidate", {})
    yield (
        f"  {'':{width}}  {'largest':>8}  {'at':16}{'rel. L2':>8}  {'MSE':>8}  {'cosine':>9}"
        f"  {'outside':>7}{'  new error' if new else ''}"
    )
    for row, gap in gaps:
        yield (
            f"  {row.name:{width}}  {gap.largest_error:8.1e}  {list(gap.where)!s:16}"
            f"{gap.relative_l2:8.1e}  {gap.mse:8.1e}  {gap.cosine:9.6f}  {gap.share_outside:7.2%}"
            + (f"  {new[row.name]:9.1e}" if row.name in new else "")
            + ("  FAIL" if row.problem else "")
        )


def _conclusion(verdict: Verdict) -> Iterator[str]:
    if not verdict.order_is_known:
        failed = [row.name for row in verdict.rows if row.problem]
        yield f"FAIL: the order of the arrays is unknown, and these differ: {first_few(failed)}"
    elif failure := verdict.first_failure:
        yield f"FAIL: the first divergence is {failure.name} ({failure.stage}): {failure.problem}"
        if verdict.cause:
            yield f"cause: {_sentence(verdict.cause, verdict)}"
    else:
        relative, element = verdict.tolerance
        yield (
            f"PASS: equal in {verdict.precision} "
            f"(relative L2 <= {relative:g}, |error| <= {element:g} * (1 + |reference|))"
        )


def _sentence(finding: Finding, verdict: Verdict) -> str:
    fault = finding.fault or "no known fault fits"
    layer, partner = finding.layer, verdict.pairs.get(finding.layer, finding.layer)
    if finding.side == "candidate" and partner != layer:
        layer = f"{partner} (the reference's {layer})"
    return f"{fault}, in the {finding.side}'s {layer}: {finding.detail}"


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
