"""The Python API for pretraining, from given weights or from the start."""

import logging
from dataclasses import replace
from typing import Any

from .convert_weights import build_model, read_weights
from .datasets.corpus import Corpus, open_corpus
from .errors import ProteinBertError
from .files.paths import PathLike, sequences_path
from .runtime.device import check_precision, select_device
from .runtime.distributed import joined
from .sequences.entries import Columns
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
    """Train into the folder `output`, and return what its metrics.json holds.

    `settings` are the options of `proteinbert pretrain`.
    """
    folder = RunFolder(output, resume=resume, force=force)
    inputs, recipe = folder.resolve(
        {"input": input, **settings}, config, PretrainingInputs, Pretraining
    )
    if finished := folder.finished():
        return finished
    if not inputs.input:
        raise ProteinBertError("name the proteins: a FASTA file, a table or the official HDF5 set")
    columns = Columns(inputs.seq_column, inputs.id_column)
    with open_corpus(sequences_path(inputs.input), columns, inputs.skip_invalid) as corpus:
        start = _starting_weights(inputs, corpus, recipe.seed)
        chosen = select_device(str(device), announce=True)
        check_precision(recipe.precision, chosen)
        model = build_model(start).to(chosen)
        objective = Denoising(model, corpus, recipe)
        with joined(chosen) as world, folder.opened(as_mapping(inputs, recipe)):
            trainer = Trainer(
                model, recipe.stages(), lambda _: objective, seed=recipe.seed, world=world
            )
            before = trainer.validation_loss(objective)
            log.info("held-out loss at the start: %.5g", before)
            folder.train(trainer, corpus.fingerprint(), start, recipe)
            metrics = {
                "records": len(corpus),
                "held_out_records": len(objective.held_out),
                "held_out_loss_before": before,
                "held_out_loss": trainer.history[-1].valid_loss,
                "precision": recipe.precision,
                "skipped": [record._asdict() for record in corpus.skipped],
            }
            return folder.finish(
                from_model(model, f"pretrained from {start.origin}"), trainer, metrics
            )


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
