"""Runs stages of epochs, and can pick up again after any epoch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import ProteinBertError, warn
from ..runtime.device import computing_in, seeded
from ..runtime.distributed import ALONE, World
from ..runtime.fast_cpu import lanes
from ..runtime.fast_cpu.subnormals import run_flushed
from ..runtime.progress import passing_progress
from .adam import KerasAdam
from .recipe import Stage
from .schedule import Epoch, Schedule


class Objective(Protocol):
    """The data and the loss of one stage."""

    def training_batches(self, random: np.random.RandomState) -> Sequence[Sequence[Any]]:
        """Draw one epoch's batches."""

    def validation_batches(self) -> Sequence[Sequence[Any]]: ...

    def losses(self, batch: Sequence[Any], *, training: bool) -> Iterator[Tensor]:
        """Yield these records' summed loss, in parts. `batch` may be a share of one, or empty."""


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        stages: Sequence[Stage],
        objective_for: Callable[[Stage], Objective],
        *,
        seed: int,
        world: World = ALONE,
        on_step: Callable[[Stage, float], object] = lambda stage, loss: None,
    ) -> None:
        self.history: list[Epoch] = []
        self._model, self._stages, self._objective_for = model, stages, objective_for
        self._seed, self._on_step = seed, on_step
        self._world, self._device = world, next(model.parameters()).device
        self._enter(0)

    def epochs(self) -> Iterator[Epoch]:
        """Train, pausing after each epoch, when `state` holds all that is needed to go on."""
        while True:
            stage, objective = self._stage, None
            while not self._stage_is_over():
                objective = objective or self._objective_for(stage)
                yield self._run_epoch(objective)
            if self._schedule.stops_early or stage.keeps_best:
                self._model.load_state_dict(self._best, strict=False)
            if self._number + 1 == len(self._stages):
                return
            self._enter(self._number + 1, keep_adam=not stage.head_only)

    def state(self) -> dict[str, Any]:
        return {
            "stage": self._number,
            "schedule": asdict(self._schedule),
            "history": [list(epoch) for epoch in self.history],
            "adam": self._adam.state(),
            "best": self._best,
            # One object if they are the same, which torch.save then writes once.
            "trained": self._snapshot() if self._schedule.epochs_since_best else self._best,
        }

    def restore(self, state: dict[str, Any]) -> None:
        if self._device.type != "cpu":
            warn(
                f"{self._device} adds up gradients in no fixed order, so this resumed run will end "
                "close to an uninterrupted one, but not equal to it"
            )
        self._enter(state["stage"])
        self._schedule, self._best = Schedule(**state["schedule"]), state["best"]
        self.history = [Epoch(*epoch) for epoch in state["history"]]
        self._adam.restore(state["adam"])
        self._model.load_state_dict(state["trained"], strict=False)

    def train_step(self, objective: Objective, batch: Sequence[Any]) -> float:
        """Update once from these records' mean loss, however many processes share them."""
        with computing_in("fp32", self._device):  # the head and the backward pass too
            return run_flushed(lambda: self._update(objective, batch), self._device)

    def _update(self, objective: Objective, batch: Sequence[Any]) -> float:
        trained, parts = list(self._trained.values()), []

        def differentiate(part: Tensor) -> tuple[Tensor, Sequence[Tensor | None]]:
            return part.detach(), torch.autograd.grad(part / len(batch), trained, allow_unused=True)

        losses = objective.losses(self._world.share(batch), training=True)
        n_lanes = lanes.count_for(self._model)
        # Added here, in order: a sum in the order in which lanes finish would not repeat exactly.
        for part, gradients in lanes.run_lazily(differentiate, losses, n_lanes):
            parts.append(part)
            _add_gradients(trained, gradients)
        self._world.sum_gradients(trained)
        self._adam.step(self._schedule.lr)
        return self._total(parts) / len(batch)  # last, since reading it waits for the device

    @torch.no_grad()
    def validation_loss(self, objective: Objective) -> float:
        batches = objective.validation_batches()
        mine = self._world.share(batches)
        with computing_in("fp32", self._device):
            parts = [part for batch in mine for part in objective.losses(batch, training=False)]
        return self._total(parts) / sum(map(len, batches))

    def _enter(self, number: int, keep_adam: bool = False) -> None:
        self._number, self._stage = number, self._stages[number]
        self._schedule, self._best = Schedule(self._stage.lr), {}
        self._trained = {
            name: parameter
            for name, parameter in self._model.named_parameters()
            if name.startswith("head.") or not self._stage.head_only
        }
        if not keep_adam:
            self._adam = KerasAdam(list(self._trained.values()))

    def _stage_is_over(self) -> bool:
        return self._schedule.stops_early or self._schedule.epochs_done >= self._stage.max_epochs

    def _run_epoch(self, objective: Objective) -> Epoch:
        stage, schedule = self._stage, self._schedule
        # Seeded by its place in the run, so that a resumed epoch draws what it would have drawn.
        random = np.random.RandomState([self._seed, self._number, schedule.epochs_done])
        dropout_seed = random.randint(2**31) + self._world.rank
        batches = objective.training_batches(random)
        total = 0.0
        title = f"{stage.name}, epoch {schedule.epochs_done + 1}"
        with seeded(dropout_seed, self._device), passing_progress(len(batches), title) as bar:
            for batch in batches:
                loss = self.train_step(objective, batch)
                self._on_step(stage, loss)
                total += loss * len(batch)
                bar.update()
        valid_loss = self.validation_loss(objective)
        epoch = Epoch(
            stage.name,
            schedule.epochs_done + 1,
            schedule.lr,
            total / sum(map(len, batches)),
            valid_loss,
        )
        self.history.append(epoch)
        schedule.end_epoch(valid_loss, stage.adaptive)
        if schedule.epochs_since_best == 0:
            self._best = self._snapshot()
        return epoch

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: value.detach().cpu().clone() for name, value in self._trained.items()}

    def _total(self, parts: list[Tensor]) -> float:
        """Add over all processes, so that they all decide alike."""
        loss = sum(self._world.gather(sum(torch.stack(parts).cpu().tolist() if parts else [])))
        if not math.isfinite(loss):
            raise ProteinBertError(
                f"the loss became {'NaN' if math.isnan(loss) else 'infinite'} in stage "
                f"{self._stage.name}, epoch {self._schedule.epochs_done + 1}, so training stopped. "
                "Lower the learning rate, leave out --raw-labels, or use fp32"
            )
        return loss


def _add_gradients(parameters: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is None:
            continue
        if parameter.grad is None:
            # A copy, in the parameter's layout, which fused Adam takes for granted.
            parameter.grad = torch.empty_like(parameter).copy_(gradient)
        else:
            parameter.grad += gradient
