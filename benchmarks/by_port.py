"""This port as a contender, with its defaults."""

import sys
from functools import cache
from typing import Any

import numpy as np

import proteinbert_pytorch
from proteinbert_pytorch.finetune import prepare, train_and_score
from proteinbert_pytorch.parity.port import Port
from proteinbert_pytorch.runtime.host import keep_freed_memory
from proteinbert_pytorch.spec.tokens import SeqLen
from proteinbert_pytorch.training.loop import Trainer
from proteinbert_pytorch.training.recipe import Recipe
from proteinbert_pytorch.training.supervised import Supervised
from serving import serve
from workloads import RECIPE, signal_peptides

port, model = Port(sys.argv[1], "cpu"), proteinbert_pytorch.load(sys.argv[1], device="cpu")


def embed(seqs: list[str], seq_len: SeqLen, precision: str = "fp32") -> Any:
    return proteinbert_pytorch.embed(model, seqs, seq_len=seq_len, precision=precision)


@cache
def _tunable(data_dir: str, n_records: int) -> tuple[Trainer, Supervised]:
    keep_freed_memory()  # as the command does
    splits, whole_network = signal_peptides(data_dir, n_records), Recipe(head_stage=False)
    tuned, trainer = prepare(port.weights, splits, whole_network, port.device)
    return trainer, Supervised(tuned, splits, whole_network, whole_network.stages()[0])


def steps(data_dir: str, n_records: int) -> None:
    trainer, objective = _tunable(data_dir, n_records)
    for batch in objective.training_batches(np.random.RandomState(0)):
        trainer.train_step(objective, batch)


def recipe(data_dir: str, n_records: int) -> None:
    splits = signal_peptides(data_dir, n_records)
    train_and_score(port, splits, RECIPE, lambda *_: None, lambda _: None)


if __name__ == "__main__":
    serve(embed, steps, recipe)
