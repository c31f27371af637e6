"""A run's losses by epoch, with a panel for each stage."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.ticker import MaxNLocator

from ..plots.canvas import picture
from .schedule import Epoch


def plot_losses(history: Sequence[Epoch], target: Path) -> None:
    stages = list(dict.fromkeys(epoch.stage for epoch in history))
    with picture(target, 1 + 3 * len(stages), 3.2) as figure:
        panels = figure.subplots(1, len(stages), squeeze=False)[0]
        for stage, axes in zip(stages, panels, strict=True):
            rows = [epoch for epoch in history if epoch.stage == stage]
            numbers = [row.epoch for row in rows]
            axes.plot(numbers, [row.loss for row in rows], "o-", label="training")
            axes.plot(numbers, [row.valid_loss for row in rows], "s-", label="validation")
            axes.set(title=f"stage: {stage}", xlabel="epoch", ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panels[0].set_ylabel("loss")
        panels[0].legend()
