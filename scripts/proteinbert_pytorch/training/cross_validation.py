"""Predicts each record with a model that never saw it. Finished folds survive an interruption."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..datasets.assessment import Assessment
from ..datasets.baselines import baseline_predictions
from ..datasets.encodings import consensus
from ..datasets.labels import Dataset
from ..datasets.splits import Splits
from ..embedding.prediction_table import prediction_cells, prediction_columns
from ..errors import first_few, warn
from ..files.outputs import atomic_output, write_csv
from ..runtime.host import is_main
from ..spec.tasks import Task
from ..spec.tokens import padded_length
from .fitting import Fitter
from .run_folder import RunFolder

log = logging.getLogger(__name__)


def cross_validate(
    fitter: Fitter, splits: Splits, n_folds: int, seq_len: int, folder: RunFolder
) -> Assessment:
    """Write out_of_fold.csv, and return the predictions of all folds together."""
    task, data, folds = splits.task, splits.everything, splits.folds(n_folds)
    done, reference = _read_done(folder.folds), consensus(data.seqs)
    baselines: dict[str, list[NDArray[Any]]] = {}
    leaked = []
    for number, (kept, held) in enumerate(folds, start=1):
        train, unseen = data.subset(kept), data.subset(held)
        if f"fold{number}" not in done:
            log.info("fold %d of %d", number, n_folds)
            done[f"fold{number}"] = np.vstack(fitter.predict_unseen(splits, train, unseen))
            _save_done(done, folder.folds)
        for name, values in baseline_predictions(task, train, unseen, reference).items():
            baselines.setdefault(name, []).append(values)
        seen = set(train.seqs)
        leaked += [key for key, seq in zip(unseen.ids, unseen.seqs, strict=True) if seq in seen]
    if leaked:
        warn(
            f"{len(leaked)} sequences are also in another fold, so the cross-validated score is "
            f"too hopeful. --split-by keeps copies together: {first_few(leaked)}"
        )
    order = np.concatenate([held for _, held in folds])
    if unpredicted := [data.ids[i] for i in np.setdiff1d(np.arange(len(data)), order)]:
        warn(
            f"{len(unpredicted)} of {len(data)} records have no out-of-fold prediction, since no "
            f"one fold holds out all their positions: {first_few(unpredicted)}"
        )
    scored = data.subset(order)
    rows = np.vstack([done[f"fold{number}"] for number in range(1, n_folds + 1)])
    ends = np.cumsum([len(seq) for seq in scored.seqs])[:-1]
    predictions = np.split(rows, ends) if task.per_residue else list(rows)
    numbers = np.repeat(np.arange(n_folds) + 1, [len(held) for _, held in folds])
    if is_main():
        _write_table(folder.out_of_fold, task, scored, numbers.tolist(), predictions)
    joined = {name: np.vstack(parts) for name, parts in baselines.items()}
    # Each fold's mean differs a little, which a ranking over all folds would take for a signal.
    constant = next(iter(joined))
    joined[constant] = np.broadcast_to(joined[constant].mean(axis=0), joined[constant].shape)
    seq_lens = [padded_length(len(seq), "auto", seq_len) for seq in scored.seqs]
    return Assessment("the cross-validated", task, scored, predictions, seq_lens, joined)


def _read_done(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


def _save_done(done: dict[str, Any], path: Path) -> None:
    if is_main():
        with atomic_output(path) as partial, partial.open("wb") as file:
            np.savez(file, **done)


def _write_table(
    path: Path, task: Task, data: Dataset, folds: list[int], predictions: list[NDArray[Any]]
) -> None:
    def label(target: NDArray[Any]) -> object:
        if task.kind == "multilabel":
            return task.separator.join(task.classes[i] for i in np.flatnonzero(target))
        return task.classes[int(target)] if task.classes else float(target)

    def rows() -> Iterator[list[object]]:
        for name, seq, fold, target, output in zip(
            data.ids, data.seqs, folds, data.targets, predictions, strict=True
        ):
            if not task.per_residue:
                yield [name, seq, fold, label(target), *prediction_cells(task, output)]
                continue
            for at, residue in enumerate(seq):
                cells = prediction_cells(task, output[at])
                yield [name, at + 1, residue, fold, label(target[at]), *cells]

    place = ["id", "position", "residue"] if task.per_residue else ["id", "sequence"]
    write_csv(path, [*place, "fold", "label", *prediction_columns(task)], rows())
