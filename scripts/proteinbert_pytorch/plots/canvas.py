"""What the pictures share: the figure, and heatmaps whose columns are residues."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from ..errors import warn
from ..files.outputs import atomic_output


@contextlib.contextmanager
def picture(target: Path, width: float, height: float) -> Iterator[Figure]:
    """Give a figure of that size in inches, which is saved when the block ends."""
    # Or an id with two $ in it would be typeset as a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        with atomic_output(target) as partial, warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph")
            figure.savefig(partial, format=target.suffix[1:].lower())
    if any(str(found.message).startswith("Glyph") for found in caught):
        warn(
            f"the font lacks some characters of a name in {target}, which show as boxes. The data "
            "files have the names whole. Set font.family in matplotlibrc to a font that has them"
        )


_RESIDUES_A_ROW = 100  # the most whose letters can be read
_MOST_ROWS = 12


def row_starts(n_residues: int) -> range:
    """Its step is the number of residues in a row."""
    step = max(min(_RESIDUES_A_ROW, n_residues), math.ceil(n_residues / _MOST_ROWS))
    return range(0, n_residues, step)


def draw_row(
    axes: Axes,
    values: NDArray[Any],
    seq: str,
    start: int,
    step: int,
    first_position: int = 1,
    **style: Any,
) -> AxesImage:
    """Column x is the residue at position x. Long proteins wrap, as text does."""
    shown, first = values[:, start : start + step], start + first_position
    extent = first - 0.5, first + shown.shape[1] - 0.5, len(values) - 0.5, -0.5
    image = axes.imshow(shown, aspect="auto", extent=extent, **style)
    axes.set_xlim(first - 0.5, first + step - 0.5)
    if step <= _RESIDUES_A_ROW:  # otherwise the axis keeps its numbers
        positions = range(first, first + shown.shape[1])
        labels = [
            seq[n - first_position] + (f"\n{n}" if n % 10 == 0 or n == first_position else "")
            for n in positions
        ]
        axes.set_xticks(positions, labels, fontsize=7.5, family="monospace")
        axes.tick_params(axis="x", length=0)
    return image
