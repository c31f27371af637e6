"""Cheap models that a score must beat before it means that ProteinBERT helped."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..spec.tasks import Task
from . import encodings
from .labels import Dataset
from .linear import as_outputs, fit_linear

_MOST_RESIDUES = 5_000_000  # and as many targets, times ten: past either, a sample is trained on


def constant_baseline(task: Task, train: Dataset, scored: Dataset) -> dict[str, NDArray[Any]]:
    truth = train.stacked(task)
    if task.kind == "categorical":
        means = np.bincount(truth, minlength=task.n_outputs)[: task.n_outputs] / len(truth)
    else:
        means = as_outputs(truth, task).mean(axis=0)
    name = "the mean" if task.kind == "numeric" else "the commonest class"
    return {name: np.broadcast_to(means, (len(scored.stacked(task)), task.n_outputs))}


def baseline_predictions(
    task: Task, train: Dataset, scored: Dataset, reference: str | None = None
) -> dict[str, NDArray[Any]]:
    """Fit each baseline on `train`, and return its (rows, outputs) for `scored`, by its name.

    `reference` is the consensus of aligned variants, from `encodings.consensus`.
    """
    describe: Callable[[Sequence[str]], Any]
    if task.per_residue:
        name, describe = "one-hot ridge on 7 residues", encodings.residue_windows
    elif reference:
        name, describe = "one-hot ridge", functools.partial(encodings.one_hot, reference=reference)
    else:
        name, describe = "k-mer ridge", encodings.kmer_counts
    found = constant_baseline(task, train, scored)
    if len(train) < 2:
        return found | {name: next(iter(found.values()))}
    n_residues = sum(map(len, train.seqs))
    n_targets = (n_residues if task.per_residue else len(train)) * task.n_outputs
    size = max(0 if name == "one-hot ridge" else n_residues, n_targets / 10)
    if size > _MOST_RESIDUES:
        order = np.random.RandomState(0).permutation(len(train))
        train = train.subset(order[: max(int(len(train) * _MOST_RESIDUES / size), 2)])
    features = describe(train.seqs)
    used = np.union1d(features.indices, [0])  # an all-zero column gets no weight anyway
    linear = fit_linear(features[:, used], train, task)
    return found | {name: linear.predict(describe(scored.seqs)[:, used], task)}
