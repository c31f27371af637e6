"""The effect of each single substitution."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from numpy.typing import NDArray

from ..errors import warn
from ..sequences.variants import STANDARD_RESIDUES
from .canvas import draw_row, picture, row_starts

_LIKE_WITH_LIKE = "GAVLIMFWYCPSTNQDEHKR"


def plot_scan(
    effects: NDArray[Any], seq: str, title: str, target: Path, first_position: int = 1
) -> None:
    if np.isnan(effects).all():
        warn("the heatmap is empty: it shows single substitutions, and none was listed")
    ordered = effects[[STANDARD_RESIDUES.index(residue) for residue in _LIKE_WITH_LIKE]]
    top = float(np.abs(np.nan_to_num(effects)).max()) or 1e-6
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.85")
    starts = row_starts(len(seq))
    with picture(target, 13, 0.7 + 3.2 * len(starts)) as figure:
        panels = figure.subplots(len(starts), squeeze=False)[:, 0]
        for axes, start in zip(panels, starts, strict=True):
            image = draw_row(
                axes,
                ordered,
                seq,
                start,
                starts.step,
                first_position,
                cmap=colours,
                vmin=-top,
                vmax=top,
            )
            axes.set_yticks(range(len(ordered)), _LIKE_WITH_LIKE, fontsize=7.5, family="monospace")
            axes.set_ylabel("mutant")
            rows = [_LIKE_WITH_LIKE.find(residue) for residue in seq]
            axes.plot(
                np.arange(len(seq)) + first_position,
                np.where(np.less(rows, 0), np.nan, rows),
                "k.",
                ms=3,
            )
        figure.colorbar(image, ax=panels[0], label="mutant minus wild type", pad=0.01)
        figure.suptitle(f"{title}\nA dot marks the wild type; other grey cells were not run")
