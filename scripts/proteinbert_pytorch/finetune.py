"""The Python API for fine-tuning, by the original's three stages."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch

from .convert_weights import build_model, read_weights
from .datasets.examples import Source, is_path
from .datasets.splits import Splits, check_learnable
from .embedding.predictor import Predictor
from .errors import first_few, warn
from .files.paths import PathLike
from .model import TunedProteinBERT
from .parity.port import Port
from .runtime.device import check_precision, select_device
from .runtime.distributed import ALONE, World, joined
from .spec.architecture import ADDED_TOKENS, layers_under
from .spec.head import new_head
from .training.inputs import read_splits
from .training.loop import Trainer
from .training.recipe import Inputs, Recipe, Stage
from .training.run_folder import RunFolder
from .training.schedule import Epoch, kept_loss
from .training.settings import as_mapping
from .training.supervised import Supervised, that_fit
from .weights.arrays import Weights
from .weights.pt_file import from_model

log = logging.getLogger(__name__)

_CLEARLY_WORSE = 1.25  # times the loss before the last stage


def finetune(
    train: Source | None = None,
    *,
    output: PathLike,
    valid: Source | None = None,
    test: Source | None = None,
    config: PathLike | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    download: bool = True,
    mirror: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a head and the network on labelled proteins.

    Args:
        train: a table's path, a DataFrame, or a pair (sequences, labels).
        output: the run's folder, which receives model.pt and metrics.json.
        valid: the validation set. The default is a tenth of `train`.
        test: a set that is scored at the end.
        config: a YAML file of settings.
        device: auto, npu, cuda or cpu.
        resume: whether to go on with the run in that folder.
        force: whether to replace it.
        download: whether a benchmark's files may be downloaded.
        mirror: the URL of a folder that has them.
        **settings: the options of `proteinbert finetune`, such as task="binary".

    Returns:
        What metrics.json holds.

    Example:
        >>> data = ["KKKAKK", "DDADDD"] * 10, [1, 0] * 10
        >>> short = {"max_epochs": 1, "final_epochs": 0, "seq_len": 8}
        >>> finetune(data, task="binary", weights="seeded", output="run", **short)["model"]
        'run/model.pt'
    """
    sources = {"train": train, "valid": valid, "test": test}
    in_memory = {name: s for name, s in sources.items() if s is not None and not is_path(s)}
    given = {name: value for name, value in (sources | settings).items() if name not in in_memory}
    folder = RunFolder(output, resume=resume, force=force)
    with folder.held():
        inputs, recipe = folder.resolve(given, config, Inputs, Recipe)
        recipe.check_all_apply(given)
        if not in_memory and folder.has_lost_its_inputs():
            return folder.finished() or {}
        splits = read_splits(inputs, in_memory, download, mirror)
        n_read = _sizes(splits)
        if inputs.max_records:
            splits = splits.capped(inputs.max_records, recipe.seed)
        start = read_weights(inputs.weights)
        digests = {
            "the data": splits.sha256(),
            "the test data": splits.test_sha256(),
            "the starting weights": start.fingerprint,
        }
        folder.check_inputs(digests)
        if finished := folder.finished():
            return finished
        about_data = {
            "task": {**asdict(splits.task), "classes": list(splits.task.classes)},
            "seq_len": recipe.seq_len,
            "precision": recipe.precision,
            "note": splits.note,
            **{f"{name}_records": size for name, size in _sizes(splits).items()},
            "not_sampled": sum(n_read.values()) - sum(_sizes(splits).values()),
            "too_long_by_stage": count_left_out(splits, recipe),
            "skipped": _skipped(splits),
        }
        check_learnable(splits.task, that_fit(splits.train, recipe.seq_len, "training"))
        scaled, mean, deviation = splits, 0.0, 1.0
        if splits.task.kind == "numeric" and not (inputs.raw_labels or inputs.benchmark):
            scaled, mean, deviation = splits.standardised()
        folder.loss_unit = deviation**2

        chosen = select_device(str(device), announce=True)
        # Joining waits for every process, so none finds the folder changed by the main one.
        with joined(chosen) as world:
            model, trainer = prepare(start, scaled, recipe, chosen, world=world)
            with folder.opened(as_mapping(inputs, recipe), digests):
                folder.train(trainer, splits.sha256(), start, recipe)
                loss = _final_loss(model, trainer, scaled, recipe, world, folder.loss_unit)
                _fold_into_head(model, mean, deviation)
                predictor = Predictor(model, world=world)
                scores = {"valid": predictor.score(splits.valid, "the validation")}
                if splits.test:
                    scores["test"] = predictor.score(splits.test, "the test")
                tuned = from_model(model, f"fine-tuned from {start.origin}")
                return folder.finish(tuned, trainer, {**about_data, "valid_loss": loss, **scores})


def prepare(
    start: Weights,
    splits: Splits,
    recipe: Recipe,
    device: torch.device,
    on_step: Callable[[Stage, float], object] = lambda stage, loss: None,
    world: World = ALONE,
) -> tuple[TunedProteinBERT, Trainer]:
    """Return the model with a new head, and what trains it as its `epochs` are drawn."""
    check_precision(recipe.precision, device)
    if start.head:
        log.info("these weights are fine-tuned already; their head is replaced by a new one")
    head = new_head(start.config, splits.task, recipe.seq_len, recipe.seed)
    if set(start.absent) & set(layers_under(start.config, head.layers(start.config))):
        start.check_whole(f"a {splits.task} task")
    model = build_model(replace(start, head=head)).to(device)
    assert isinstance(model, TunedProteinBERT)
    return model, Trainer(
        model,
        recipe.stages(),
        lambda stage: Supervised(model, splits, recipe, stage, world),
        seed=recipe.seed,
        world=world,
        on_step=on_step,
    )


def train_and_score(
    port: Port,
    splits: Splits,
    recipe: Recipe,
    on_step: Callable[[Stage, float], object],
    on_epoch: Callable[[Epoch], object],
) -> dict[str, Any]:
    """This is the twin of tf_reference.training.train_and_score, for the paired demos."""
    count_left_out(splits, recipe)
    model, trainer = prepare(port.weights, splits, recipe, port.device, on_step)
    for epoch in trainer.epochs():
        on_epoch(epoch)
    return Predictor(model).score(splits.test or splits.valid)


def count_left_out(splits: Splits, recipe: Recipe) -> dict[str, int]:
    """Count the training and validation records that are too long for each stage."""
    counts = {}
    for stage in recipe.stages():
        names = []
        for name, data in (("training", splits.train), ("validation", splits.valid)):
            that_fit(data, stage.seq_len, name)  # it refuses a set with none left
            too_long = (i for i, s in enumerate(data.seqs) if len(s) + ADDED_TOKENS > stage.seq_len)
            names += [data.ids[i] if data.ids else f"record {i}" for i in too_long]
        counts[stage.name] = len(names)
        if names:
            warn(
                f"training at seq_len {stage.seq_len} leaves out {len(names)} records that are "
                f"too long for it: {first_few(names)}"
            )
    return counts


def _final_loss(
    model: TunedProteinBERT,
    trainer: Trainer,
    splits: Splits,
    recipe: Recipe,
    world: World,
    unit: float,
) -> float:
    """Return the validation loss at the length that `predict` uses, not at the last stage's."""
    stage = next(stage for stage in recipe.stages() if stage.name == "all")
    before = kept_loss(trainer.history, stage.name) * unit
    if not recipe.final_epochs:
        return before
    after = trainer.validation_loss(Supervised(model, splits, recipe, stage, world)) * unit
    if after > _CLEARLY_WORSE * before:
        warn(
            f"the last stage, at seq_len {2 * recipe.seq_len}, raised the validation loss at "
            f"{recipe.seq_len}, where predictions are made, from {before:.4g} to {after:.4g}. "
            "Train with --final-epochs 0, unless you need longer proteins"
        )
    return after


@torch.no_grad()
def _fold_into_head(model: TunedProteinBERT, mean: float, deviation: float) -> None:
    """The model then predicts in the labels' own unit, and exports as any other does."""
    model.head.weight.mul_(deviation)
    model.head.bias.mul_(deviation).add_(mean)


def _sizes(splits: Splits) -> dict[str, int]:
    return {"train": len(splits.train), "valid": len(splits.valid), "test": len(splits.test or ())}


def _skipped(splits: Splits) -> list[dict[str, str]]:
    sets = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    return [
        {"set": name, **record._asdict()}
        for name, data in sets.items()
        for record in (data.skipped if data else [])
    ]
