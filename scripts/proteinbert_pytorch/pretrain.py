"""The Python API for pretraining, from given weights or from the start."""

import contextlib
import logging
from dataclasses import replace
from typing import Any

from .convert_weights import build_model, read_weights
from .datasets.corpus import Corpus, open_corpus
from .errors import ProteinBertError
from .files.paths import PathLike, sequences_path
from .runtime.device import check_precision, computed_precision, select_device
from .runtime.distributed import joined
from .sequences.entries import ReadOptions
from .spec.architecture import ModelConfig
from .training.denoising import Denoising
from .training.loop import Trainer
from .training.recipe import Pretraining, PretrainingInputs
from .training.run_folder import RunFolder
from .training.settings import as_mapping
from .weights.arrays import Weights
from .weights.pt_file import from_model
from .weights.seeded import initial_weights

log = logging.getLogger(__name__)


def pretrain(
    input: PathLike | None = None,
    *,
    output: PathLike,
    config: PathLike | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train the network on proteins that have no labels.

    Args:
        input: a file of sequences, or the official HDF5 data set.
        output: the run's folder, which receives model.pt and metrics.json.
        config: a YAML file of settings.
        device: auto, npu, cuda or cpu.
        resume: whether to go on with the run in that folder.
        force: whether to replace it.
        **settings: the options of `proteinbert pretrain`, such as max_epochs=20.

    Returns:
        What metrics.json holds.

    Example:
        >>> short = {"max_epochs": 1, "steps_per_epoch": 1, "batch_size": 2, "seq_len": 16}
        >>> pretrain("proteins.fasta", weights="seeded", output="further", **short)["model"]
        'further/model.pt'
    """
    folder = RunFolder(output, resume=resume, force=force)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.held())
        given = {"input": input, **settings}
        inputs, recipe = folder.resolve(given, config, PretrainingInputs, Pretraining)
        if folder.has_lost_its_inputs():
            return folder.finished() or {}
        if not inputs.input:
            raise ProteinBertError(
                "name the proteins: a FASTA file, a table or the official HDF5 set"
            )
        source, options = sequences_path(inputs.input), ReadOptions.of(inputs)
        corpus = stack.enter_context(open_corpus(source, options, inputs.skip_invalid))
        start = _starting_weights(inputs, corpus, recipe.seed)
        digests = {"the data": corpus.fingerprint(), "the starting weights": start.fingerprint}
        folder.check_inputs(digests)
        if finished := folder.finished():
            return finished

        chosen = select_device(str(device), announce=True)
        check_precision(recipe.precision, chosen)
        model = build_model(start).to(chosen)
        objective = Denoising(model, corpus, recipe)
        world = stack.enter_context(joined(chosen))
        stack.enter_context(folder.opened(as_mapping(inputs, recipe), digests))
        trainer = Trainer(
            model, recipe.stages(), lambda _: objective, seed=recipe.seed, world=world
        )
        before = trainer.validation_loss(objective)
        log.info("held-out loss at the start: %.5g", before)
        folder.train(trainer, digests["the data"], start, recipe)
        metrics = {
            "records": len(corpus),
            "held_out_records": len(objective.held_out),
            "held_out_loss_before": before,
            "held_out_loss": trainer.history[-1].valid_loss,
            "precision": computed_precision(recipe.precision, chosen),
            "skipped": [record._asdict() for record in corpus.skipped],
        }
        return folder.finish(from_model(model, f"pretrained from {start.origin}"), trainer, metrics)


def _starting_weights(inputs: PretrainingInputs, corpus: Corpus, seed: int) -> Weights:
    if inputs.from_scratch:
        if inputs.weights:
            raise ProteinBertError("choose --from-scratch or --weights, not both")
        return initial_weights(ModelConfig(corpus.n_annotations or ModelConfig.n_annotations), seed)
    weights = read_weights(inputs.weights)
    weights.check_whole("pretraining")
    if corpus.n_annotations not in (None, weights.config.n_annotations):
        raise ProteinBertError(
            f"the data has {corpus.n_annotations} annotations, and the weights have "
            f"{weights.config.n_annotations}. Use --from-scratch, or give the sequences as FASTA"
        )
    if weights.head:
        log.info("these weights are fine-tuned; their head is left behind")
    return replace(weights, head=None)
