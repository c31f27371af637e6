"""A comparison's error, layer by layer."""

import math
from pathlib import Path

from ..errors import ProteinBertError
from ..parity.verdict import Verdict
from .canvas import picture

_FLOOR = 1e-9  # where an error of zero is drawn on the log scale
_MOST_ROWS = 200


def plot_errors(verdict: Verdict, target: Path) -> None:
    # A model's weights would crowd out its layers.
    shown = [row for row in verdict.rows if row.problem or row.stage != "weights"]
    rows = [(row, row.difference.relative_l2) for row in shown if row.difference]
    if not rows:
        raise ProteinBertError("there is nothing to plot: no arrays could be measured")
    rows, new = rows[:_MOST_ROWS], verdict.new_errors.get("candidate", {})
    names = [row.name for row, _ in rows]
    with picture(target, 8, 1.6 + 0.14 * len(rows)) as figure:
        axes = figure.subplots()
        colours = ["tab:red" if row.problem else "tab:blue" for row, _ in rows]
        errors = [_drawn(error) for _, error in rows]
        axes.barh(range(len(rows)), errors, color=colours, alpha=0.6)
        if new:
            own = [_drawn(new.get(name, 0)) for name in names]
            axes.plot(own, range(len(rows)), "k.", label="the candidate's new error")
        limit = verdict.tolerance.relative_l2
        axes.axvline(limit, color="k", linestyle="--", label=f"{verdict.precision} tolerance")
        axes.set(xscale="log", xlabel="relative L2 error", ylim=(len(rows), -1))
        axes.xaxis.set_major_formatter("{x:.0e}")  # the default is a formula, and those are off
        axes.xaxis.set_minor_formatter("")
        axes.set_xlim(_FLOOR, 3 * max(limit, *errors))
        axes.set_yticks(range(len(rows)), [name[:50] for name in names], fontsize=7)
        cause = f": {verdict.cause.fault}" if verdict.cause and verdict.cause.fault else ""
        where = (
            f" at {verdict.first_divergence}" if verdict.order_is_known else ", in unknown order"
        )
        axes.set_title("PASS" if verdict.passed else f"FAIL{where}{cause}")
        figure.legend(loc="outside lower center", ncols=2)


def _drawn(error: float) -> float:
    return max(error, _FLOOR) if math.isfinite(error) else 10
