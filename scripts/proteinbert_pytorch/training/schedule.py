"""Keras's ReduceLROnPlateau and EarlyStopping, as the original sets them. Imports no framework.

PyTorch's scheduler waits an epoch longer for the same patience, and its threshold is relative.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .recipe import Stage

PLATEAU_GAIN, PLATEAU_FACTOR, MIN_LR = 1e-4, 0.25, 1e-5
STOP_PATIENCE = 2


class Epoch(NamedTuple):
    """One line of a run's history."""

    stage: str
    epoch: int  # from 1 in each stage
    lr: float
    loss: float
    valid_loss: float


@dataclass
class Schedule:
    """The state of one stage."""

    lr: float
    epochs_done: int = 0
    best_loss: float = math.inf
    epochs_since_best: int = 0
    plateau_loss: float = math.inf  # moves only on a gain of PLATEAU_GAIN

    def end_epoch(self, valid_loss: float, adaptive: bool) -> None:
        self.epochs_done += 1
        if not adaptive:
            return
        if valid_loss < self.plateau_loss - PLATEAU_GAIN:
            self.plateau_loss = valid_loss
        elif self.lr > MIN_LR:
            self.lr = max(self.lr * PLATEAU_FACTOR, MIN_LR)
        if valid_loss < self.best_loss:
            self.best_loss, self.epochs_since_best = valid_loss, 0
        else:
            self.epochs_since_best += 1

    @property
    def stops_early(self) -> bool:
        """Only then are the best weights restored: a stage that runs out keeps its last."""
        return self.epochs_since_best >= STOP_PATIENCE


def kept_loss(history: Sequence[Epoch], stage: Stage) -> float:
    """Return the validation loss of the weights that a finished stage handed on."""
    schedule, losses = Schedule(0), [e.valid_loss for e in history if e.stage == stage.name]
    for loss in losses:
        schedule.end_epoch(loss, adaptive=True)
    return schedule.best_loss if schedule.stops_early or stage.keeps_best else losses[-1]
