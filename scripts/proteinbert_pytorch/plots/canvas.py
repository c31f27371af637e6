"""What every picture shares."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ..data.files import atomic_output


@contextlib.contextmanager
def picture(target: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of that size in inches, saved when the block ends."""
    # Or an id with two $ in it would be typeset as a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield figure
        with atomic_output(target) as partial:
            figure.savefig(partial, format=target.suffix[1:].lower())
