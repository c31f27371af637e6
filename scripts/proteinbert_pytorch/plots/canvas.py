"""What the pictures share: the figure, and heatmaps whose columns are residues."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from ..files.outputs import atomic_output


@contextlib.contextmanager
def picture(target: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of that size in inches, saved when the block ends."""
    # Or an id with two $ in it would be typeset as a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        with atomic_output(target) as partial:
            figure.savefig(partial, format=target.suffix[1:].lower())


_RESIDUES_A_ROW = 100  # the most whose letters can be read
_MOST_ROWS = 12


def row_starts(n_residues: int) -> range:
    """Its step is the number of residues in a row."""
    step = max(min(_RESIDUES_A_ROW, n_residues), math.ceil(n_residues / _MOST_ROWS))
    return range(0, n_residues, step)


def draw_row(
    axes: Axes, values: NDArray[Any], seq: str, start: int, step: int, **style: Any
) -> AxesImage:
    """Column x is the residue at position x, counted from 1."""
    shown = values[:, start : start + step]
    extent = start + 0.5, start + shown.shape[1] + 0.5, len(values) - 0.5, -0.5
    image = axes.imshow(shown, aspect="auto", extent=extent, **style)
    axes.set_xlim(start + 0.5, start + step + 0.5)
    if step <= _RESIDUES_A_ROW:  # otherwise the axis keeps its numbers
        positions = range(start + 1, start + shown.shape[1] + 1)
        labels = [seq[n - 1] + (f"\n{n}" if n % 10 == 0 or n == 1 else "") for n in positions]
        axes.set_xticks(positions, labels, fontsize=7.5, family="monospace")
        axes.tick_params(axis="x", length=0)
    return image
