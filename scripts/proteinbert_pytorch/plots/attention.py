"""One protein's attention: heads by residue, with totals both ways."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from numpy.typing import NDArray

from ..parity.array_files import Arrays
from .canvas import draw_row, picture, row_starts


def plot_attention(arrays: Arrays, index: int, target: Path) -> None:
    """With a baseline, this shows the change."""
    seq, is_change = str(arrays["sequences"][index]), "change" in arrays
    by_block = arrays["change" if is_change else "attention"][index, :, :, 1 : len(seq) + 1]
    n_blocks, n_heads, _ = by_block.shape
    heads = by_block.reshape(-1, len(seq))
    names = [f"{b + 1}.{h + 1}" for b in range(n_blocks) for h in range(n_heads)]
    starts = row_starts(len(seq))
    n_rows, step = len(starts), starts.step
    # One sharp head would otherwise leave all the rest blank.
    top = float(np.quantile(np.abs(heads), 0.995)) or 1e-6
    scale = Normalize(-top if is_change else 0, top)
    totals = heads.sum(axis=0)

    with picture(target, 13, 0.9 + n_rows * (1.3 + 0.1 * len(heads))) as figure:
        grid = figure.add_gridspec(
            2 * n_rows, 2, width_ratios=(14, 1), height_ratios=(6, len(heads)) * n_rows
        )
        for row, start in enumerate(starts):
            axes = figure.add_subplot(grid[2 * row + 1, 0])
            colours = "RdBu_r" if is_change else "Blues"
            image = draw_row(axes, heads, seq, start, step, cmap=colours, norm=scale)
            axes.set_yticks(range(len(heads)), names, fontsize=6.5)
            axes.set_ylabel("block.head")
            axes.hlines(np.arange(1, n_blocks) * n_heads - 0.5, *axes.get_xlim(), "0.6", lw=0.5)
            _draw_totals(figure.add_subplot(grid[2 * row, 0]), totals, start, step)

        beside = figure.add_subplot(grid[1, 1])
        beside.barh(range(len(heads)), heads.sum(axis=1), color="0.4")
        beside.set(ylim=(len(heads) - 0.5, -0.5), yticks=[], xlabel="on all residues")
        beside.tick_params(labelsize=6.5, labelrotation=90)  # the panel is too narrow for decimals
        what = "change in attention from the baseline" if is_change else "attention"
        place = figure.add_subplot(grid[0, 1])
        figure.colorbar(
            image, place, orientation="horizontal", ticks=[scale.vmin or 0, top], format="%.2g"
        )
        place.set_box_aspect(0.15)
        figure.suptitle(
            f"{str(arrays['ids'][index])[:60]}: {what}. {len(seq)} residues at seq_len "
            f"{arrays['seq_len'][index]}; weights: {str(arrays['weights_origin'])[:60]}\n"
            "Each head adds up to 1 over the residues, START, END and the padding; "
            "only the residues are shown"
        )


def _draw_totals(axes: Axes, totals: NDArray[Any], start: int, step: int) -> None:
    shown = totals[start : start + step]
    axes.stairs(shown, np.arange(len(shown) + 1) + start + 0.5, fill=True, color="0.4")
    axes.set(xlim=(start + 0.5, start + step + 0.5), xticks=[], ylabel="all\nheads")
    axes.set_ylim(min(0, 1.05 * totals.min()), max(1e-6, 1.05 * totals.max()))
    axes.tick_params(labelsize=6.5)
    axes.spines[["top", "right"]].set_visible(False)
