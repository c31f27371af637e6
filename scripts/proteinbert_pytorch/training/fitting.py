"""Fits one model to one split, by any recipe. A run does this once, and once more per fold."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..convert_weights import build_model
from ..datasets.labels import Dataset
from ..datasets.metrics import main_score
from ..datasets.splits import Splits, check_learnable
from ..embedding.predictor import Predictor
from ..errors import warn
from ..model import TunedProteinBERT
from ..runtime.device import check_precision
from ..runtime.distributed import ALONE, World
from ..spec.architecture import layers_under
from ..spec.head import Head, new_head
from ..weights.arrays import Weights
from .loop import Trainer
from .probe import Probe, Prober
from .recipe import Inputs, Recipe, Stage
from .schedule import kept_loss
from .supervised import Scaling, Supervised, that_fit

log = logging.getLogger(__name__)

_CLEARLY_WORSE = 1.25  # times the loss before the last stage

Predictions = list[NDArray[Any]]


class Fitted(NamedTuple):
    model: TunedProteinBERT
    valid: Predictions  # from a model that was not trained on those records
    trainer: Trainer | None
    about: dict[str, Any]


def prepare(
    start: Weights,
    splits: Splits,
    recipe: Recipe,
    device: torch.device,
    on_step: Callable[[Stage, float], object] = lambda stage, loss: None,
    world: World = ALONE,
    probe: Probe | None = None,
) -> tuple[TunedProteinBERT, Trainer]:
    """Return the model with a new head, and what trains it as its `epochs` are drawn."""
    check_precision(recipe.precision, device)
    head = new_head(start.config, splits.task, recipe.seq_len, recipe.seed)
    if probe:
        head = replace(head, kernel=probe.kernel, bias=probe.bias)
    model, scaling = _with_head(start, head, device), _scaling(probe, splits, device)
    return model, Trainer(
        model,
        _stages(recipe, probe),
        lambda stage: Supervised(model, splits, recipe, stage, world, scaling),
        seed=recipe.seed,
        world=world,
        on_step=on_step,
    )


class Fitter:
    """`splits` is the whole run's. It sets the labels' scale, and what a probe embeds."""

    def __init__(
        self,
        start: Weights,
        splits: Splits,
        inputs: Inputs,
        recipe: Recipe,
        device: torch.device,
        world: World,
    ) -> None:
        self._start, self._recipe, self._device, self._world = start, recipe, device, world
        self._method, self._task = inputs.recipe, splits.task
        self._mean, self._deviation = 0.0, 1.0
        if splits.task.kind == "numeric" and not (inputs.raw_labels or inputs.benchmark):
            self._mean, self._deviation = splits.label_scale()
        self.loss_unit = self._deviation**2
        if start.head:
            log.info("these weights are fine-tuned already; their head is replaced by a new one")
        self._blank = new_head(start.config, splits.task, recipe.seq_len, recipe.seed)
        if self._method != "original":
            frozen = _with_head(start, self._blank, device)
            self._prober = Prober(frozen, splits.task, recipe, world)
            self._prober.hold(splits.everything)

    def fit(
        self, splits: Splits, train: Callable[[Trainer], object] = lambda t: deque(t.epochs(), 0)
    ) -> Fitted:
        """`train` draws the trainer's epochs, and may save them."""
        scaled = splits.scaled(self._mean, self._deviation)
        if self._method == "original":
            return self._fine_tune(scaled, None, train)
        probe = self._prober.fit(scaled.train)
        valid = self._in_labels_unit(self._prober.predict(probe, splits.valid))
        about: dict[str, Any] = {"kept": "probe"}
        tuned = None
        if self._method == "probe-first":
            tuned = self._fine_tune(scaled, probe, train)
            truth = splits.valid.stacked(self._task)
            before, after = (
                main_score(self._task, truth, np.vstack(x)) for x in (valid, tuned.valid)
            )
            about["validation_scores"] = {"probe": before, "fine-tuned": after}
            if before is not None and after is not None and after > before:
                return tuned._replace(about={**tuned.about, **about, "kept": "fine-tuned"})
        if not splits.valid_is_given:
            probe = self._prober.fit(scaled.everything)
        kernel, bias, strength = probe.folded()
        head = replace(self._blank, kernel=kernel, bias=bias)
        model = _with_head(self._start, head, self._device)
        self._unscale(model, None)
        return Fitted(model, valid, tuned and tuned.trainer, about | {"ridge_strength": strength})

    def predict_unseen(self, splits: Splits, train: Dataset, unseen: Dataset) -> Predictions:
        """Fit on `train` alone, as one fold does, and predict the records that were left out."""
        check_learnable(self._task, train)
        if self._method != "probe":
            model = self.fit(splits.holding_out(train)).model
            return Predictor(model, world=self._world).outputs(unseen)
        probe = self._prober.fit(train.scaled(self._mean, self._deviation))
        return self._in_labels_unit(self._prober.predict(probe, unseen))

    def _fine_tune(
        self, scaled: Splits, probe: Probe | None, train: Callable[[Trainer], object]
    ) -> Fitted:
        recipe, world = self._recipe, self._world
        check_learnable(self._task, that_fit(scaled.train, recipe.seq_len, "training"))
        model, trainer = prepare(
            self._start, scaled, recipe, self._device, world=world, probe=probe
        )
        train(trainer)
        # The loss that matters is at the length that `predict` uses, not at the last stage's.
        stage = next(stage for stage in _stages(recipe, probe) if stage.name == "all")
        before = after = kept_loss(trainer.history, stage) * self.loss_unit
        scaling = _scaling(probe, scaled, self._device)
        objective = Supervised(model, scaled, recipe, stage, world, scaling)
        if recipe.final_epochs:
            after = trainer.validation_loss(objective) * self.loss_unit
        if probe and scaling:
            objective.follow_mean()
            probe = probe._replace(mean=scaling.mean.cpu().numpy())
        if after > _CLEARLY_WORSE * before:
            warn(
                f"the last stage, at seq_len {2 * recipe.seq_len}, raised the validation loss at "
                f"{recipe.seq_len}, where predictions are made, from {before:.4g} to {after:.4g}. "
                "Train with --final-epochs 0, unless you need longer proteins"
            )
        self._unscale(model, probe)
        valid = Predictor(model, world=world).outputs(scaled.valid)
        return Fitted(model, valid, trainer, {"valid_loss": after})

    @torch.no_grad()
    def _unscale(self, model: TunedProteinBERT, probe: Probe | None) -> None:
        """Fold both scalings into the head, so that it is an ordinary one, in the labels' unit."""
        weight, bias = model.head.weight, model.head.bias
        if probe:
            trained = probe._replace(
                kernel=weight.cpu().numpy().T, bias=bias.cpu().numpy()
            ).folded()
            weight.copy_(torch.from_numpy(trained.kernel.T.copy()))
            bias.copy_(torch.from_numpy(trained.bias))
        weight.mul_(self._deviation)
        bias.mul_(self._deviation).add_(self._mean)

    def _in_labels_unit(self, predictions: Predictions) -> Predictions:
        return [values * self._deviation + self._mean for values in predictions]


def _with_head(start: Weights, head: Head, device: torch.device) -> TunedProteinBERT:
    if set(start.absent) & set(layers_under(start.config, head.layers(start.config))):
        start.check_whole(f"a {head.task} task")
    model = build_model(replace(start, head=head)).to(device)
    assert isinstance(model, TunedProteinBERT)
    return model


def _scaling(probe: Probe | None, splits: Splits, device: torch.device) -> Scaling | None:
    if probe is None:
        return None
    mean, scale = (torch.from_numpy(values).to(device) for values in (probe.mean, probe.scale))
    return Scaling(mean, scale, by_batch=not splits.task.per_residue)


def _stages(recipe: Recipe, probe: Probe | None) -> list[Stage]:
    return [stage._replace(keeps_best=probe is not None) for stage in recipe.stages()]
