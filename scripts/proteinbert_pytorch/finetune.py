"""The Python API for fine-tuning, by any recipe."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from .convert_weights import read_weights
from .datasets.assessment import Assessment
from .datasets.examples import Source, are_paths, is_path
from .datasets.labels import warn_of_overlap
from .datasets.metrics import suggested_threshold
from .datasets.splits import Splits, check_learnable
from .embedding.predictor import Predictor
from .errors import first_few, warn
from .files.paths import PathLike
from .parity.port import Port
from .plots.scores import plot_scores
from .runtime.device import check_precision, computed_precision, select_device
from .runtime.distributed import World, joined
from .spec.architecture import ADDED_TOKENS
from .training.cross_validation import cross_validate
from .training.fitting import Fitted, Fitter, prepare
from .training.inputs import read_splits
from .training.recipe import Inputs, Recipe, Stage
from .training.run_folder import RunFolder
from .training.schedule import Epoch
from .training.settings import as_mapping
from .training.supervised import that_fit
from .weights.pt_file import from_model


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
        train: a file, a list of files with one class each, a DataFrame, or a pair (sequences,
            labels).
        output: the run's folder, which receives model.pt and metrics.json.
        valid: the validation set. The default is a tenth of `train`.
        test: a set that is scored at the end.
        config: a YAML file of settings.
        device: auto, npu, cuda or cpu.
        resume: whether to go on with the run in that folder.
        force: whether to replace it.
        download: whether a benchmark's files may be downloaded.
        mirror: the URL of a folder that has them.
        **settings: the options of `proteinbert finetune`, such as task="binary" and
            recipe="probe".

    Returns:
        What metrics.json holds.

    Example:
        >>> data = ["KKKAKK", "DDADDD"] * 10, [1, 0] * 10
        >>> short = {"max_epochs": 1, "final_epochs": 0, "seq_len": 8}
        >>> finetune(data, task="binary", weights="seeded", output="run", **short)["model"]
        'run/model.pt'
    """
    sources = {"train": train, "valid": valid, "test": test}
    in_memory = {
        name: s for name, s in sources.items() if not (s is None or is_path(s) or are_paths(s))
    }
    given = {name: value for name, value in (sources | settings).items() if name not in in_memory}
    folder = RunFolder(output, resume=resume, force=force)
    with folder.held():
        inputs, recipe = folder.resolve(given, config, Inputs, Recipe)
        recipe.check_all_apply(given, inputs.recipe)
        if not in_memory and folder.has_lost_its_inputs():
            return folder.finished() or {}
        splits = read_splits(inputs, in_memory, download, mirror)
        n_read = sum(_sizes(splits).values())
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
        check_learnable(splits.task, splits.train)
        if inputs.folds:
            splits.folds(inputs.folds)  # so that they are refused before any work
        about_data = _describe(splits, inputs, recipe, n_read)
        chosen = select_device(str(device), announce=True)
        # Joining waits for every process, so none finds the folder changed by the main one.
        with joined(chosen) as world:
            check_precision(recipe.precision, chosen)
            about_data["precision"] = computed_precision(recipe.precision, chosen)
            with folder.opened(as_mapping(inputs, recipe), digests):
                world.gather(None)  # the main process has now cleared the folder
                fitter = Fitter(start, splits, inputs, recipe, chosen, world)
                folder.loss_unit = fitter.loss_unit
                scored = {}
                if inputs.folds:
                    scored["cross_validation"] = cross_validate(
                        fitter, splits, inputs.folds, recipe.seq_len, folder
                    )
                fitted = fitter.fit(
                    splits, lambda trainer: folder.train(trainer, splits.sha256(), start, recipe)
                )
                scores = _assess(fitted, splits, scored, world, folder)
                trained_on = " ".join(splits.everything.fingerprints())
                fitted.model.table = splits.form._replace(trained_on=trained_on).as_json()
                tuned = from_model(fitted.model, f"fine-tuned from {start.origin}")
                return folder.finish(tuned, fitted.trainer, about_data | fitted.about | scores)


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


def _describe(splits: Splits, inputs: Inputs, recipe: Recipe, n_read: int) -> dict[str, Any]:
    """Account for every record, and warn of what makes the scores less than they seem."""
    if splits.between and inputs.recipe != "probe":
        warn(
            f"{len(splits.between)} variants have both trained and held-out positions, so "
            f"fine-tuning leaves them out: {first_few(splits.between.ids)}"
        )
    warn_of_overlap(splits.train.fingerprints(), splits.valid, "validation")
    if splits.test:
        warn_of_overlap(splits.everything.fingerprints(), splits.test, "test")
    return {
        "task": {**asdict(splits.task), "classes": list(splits.task.classes)},
        "recipe": inputs.recipe,
        "seq_len": recipe.seq_len,
        "note": splits.note,
        "table": {k: v for k, v in splits.form._asdict().items() if k != "trained_on"},
        **{f"{name}_records": size for name, size in _sizes(splits).items()},
        "not_sampled": n_read - sum(_sizes(splits).values()),
        "too_long_by_stage": {} if inputs.recipe == "probe" else count_left_out(splits, recipe),
        "skipped": _skipped(splits),
    }


def _assess(
    fitted: Fitted, splits: Splits, folds: dict[str, Assessment], world: World, folder: RunFolder
) -> dict[str, Any]:
    """Score each held-out set. The last is the one that is judged against baselines, and drawn."""
    predictor = Predictor(fitted.model, world=world)
    scored = {"valid": predictor.assess("the validation", splits.valid, splits.train, fitted.valid)}
    scored |= folds
    for_choices = folds.get("cross_validation", scored["valid"])
    cut = suggested_threshold(splits.task, for_choices.truth, for_choices.found)
    if splits.test:
        scored["test"] = predictor.assess("the test", splits.test, splits.everything)
    *_, last = scored
    scores = {name: found.report(judge=name == last) for name, found in scored.items()}
    if world.is_main:
        plot_scores(scored[last], scores[last], folder.scores_plot)
    return {**scores, "suggested_threshold": cut}


def _sizes(splits: Splits) -> dict[str, int]:
    sets = {
        "train": splits.train,
        "valid": splits.valid,
        "test": splits.test,
        "between": splits.between,
    }
    return {name: len(data or ()) for name, data in sets.items()}


def _skipped(splits: Splits) -> list[dict[str, str]]:
    sets = {"train": splits.train, "valid": splits.valid, "test": splits.test}
    return [
        {"set": name, **record._asdict()}
        for name, data in sets.items()
        for record in (data.skipped if data else [])
    ]
