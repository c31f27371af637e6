"""The Python API for fine-tuning, by the original's three stages."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import torch

from .convert_weights import build_model, read_weights
from .datasets.benchmarks import load_benchmark
from .datasets.examples import Source, read_examples
from .datasets.labels import infer_task
from .datasets.splits import Splits, make_splits
from .embedding.predictor import Predictor
from .errors import ProteinBertError, warn
from .files.paths import PathLike
from .model import TunedProteinBERT
from .parity.port import Port
from .runtime.device import check_precision, select_device
from .runtime.distributed import ALONE, World, joined
from .sequences.entries import Columns
from .spec.architecture import layers_under
from .spec.head import new_head
from .training.loop import Trainer
from .training.recipe import Inputs, Recipe, Stage
from .training.run_folder import RunFolder
from .training.schedule import Epoch
from .training.settings import as_mapping
from .training.supervised import Supervised, that_fit
from .weights.arrays import Weights
from .weights.pt_file import from_model

log = logging.getLogger(__name__)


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
    """Train into the folder `output`, and return what its metrics.json holds.

    Each set is a table's path or a pair (sequences, labels). `settings` are the options of
    `proteinbert finetune`, such as task="binary" and max_epochs=10.
    """
    folder = RunFolder(output, resume=resume, force=force)
    sources = {"train": train, "valid": valid, "test": test}
    lists = {name: source for name, source in sources.items() if isinstance(source, tuple)}
    given = {name: value for name, value in (sources | settings).items() if name not in lists}
    inputs, recipe = folder.resolve(given, config, Inputs, Recipe)
    if finished := folder.finished():
        return finished

    splits = _read_splits(inputs, lists, download, mirror)
    skipped = _skipped(splits)
    if inputs.max_records:
        splits = splits.capped(inputs.max_records, recipe.seed)
    left_out = count_left_out(splits, recipe)
    start = read_weights(inputs.weights)
    chosen = select_device(str(device), announce=True)
    # Joining waits for every process, so none finds the folder changed by the main one.
    with joined(chosen) as world:
        model, trainer = prepare(start, splits, recipe, chosen, world=world)
        with folder.opened(as_mapping(inputs, recipe)):
            folder.train(trainer, splits.sha256(), start, recipe)
            predictor, scored = (
                Predictor(model, world=world),
                {"valid": splits.valid, "test": splits.test},
            )
            metrics = {
                "task": {**asdict(splits.task), "classes": list(splits.task.classes)},
                "seq_len": recipe.seq_len,
                "precision": recipe.precision,
                "note": splits.note,
                "train_records": len(splits.train),
                "too_long_by_stage": left_out,
                "skipped": skipped,
                **{name: predictor.score(data) for name, data in scored.items() if data},
            }
            tuned = from_model(model, f"fine-tuned from {start.origin}")
            return folder.finish(tuned, trainer, metrics)


def prepare(
    start: Weights,
    splits: Splits,
    recipe: Recipe,
    device: torch.device,
    on_step: Callable[[Stage, float], object] = lambda stage, loss: None,
    world: World = ALONE,
) -> tuple[TunedProteinBERT, Trainer]:
    """The model with a new head, and what trains it as its `epochs` are drawn. Writes nothing."""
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
    """The twin of tf_reference.training.train_and_score, for the paired demos."""
    count_left_out(splits, recipe)
    model, trainer = prepare(port.weights, splits, recipe, port.device, on_step)
    for epoch in trainer.epochs():
        on_epoch(epoch)
    return Predictor(model).score(splits.test or splits.valid)


def count_left_out(splits: Splits, recipe: Recipe) -> dict[str, int]:
    """How many training and validation records are too long for each stage."""
    counts = {}
    for stage in recipe.stages():
        sets = {"training": splits.train, "validation": splits.valid}
        n = sum(len(data) - len(that_fit(data, stage.seq_len, name)) for name, data in sets.items())
        counts[stage.name] = n
        if n:
            warn(f"stage {stage.name} leaves out {n} records too long for {stage.seq_len}")
    return counts


def _read_splits(
    inputs: Inputs, lists: dict[str, Any], download: bool, mirror: str | None
) -> Splits:
    sources = [lists.get(name, getattr(inputs, name)) for name in ("train", "valid", "test")]
    if inputs.benchmark:
        if any(sources) or inputs.task or inputs.per_residue:
            raise ProteinBertError("--benchmark brings its own files and task: leave those out")
        return load_benchmark(inputs.benchmark, inputs.data_dir, download=download, mirror=mirror)
    if not (sources[0] and inputs.task):
        raise ProteinBertError("pass --train FILE and --task, or --benchmark NAME")
    columns = Columns(inputs.seq_column, inputs.id_column, inputs.label_column)
    train, valid, test = (
        read_examples(source, columns=columns, skip_invalid=inputs.skip_invalid) if source else None
        for source in sources
    )
    assert train
    task = infer_task(
        inputs.task,
        inputs.per_residue,
        [train, valid] if valid else [train],
        positive=inputs.positive_label,
        separator=inputs.label_separator,
    )
    shown = ", ".join(task.classes[:20]) + (", ..." if len(task.classes) > 20 else "")
    log.info("task: %s%s", task, f"; {len(task.classes)} classes: {shown}" if shown else "")
    return make_splits(task, train, valid, test, skip_invalid=inputs.skip_invalid)


def _skipped(splits: Splits) -> list[dict[str, str]]:
    sets = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    return [
        {"set": name, **record._asdict()}
        for name, data in sets.items()
        for record in (data.skipped if data else [])
    ]
