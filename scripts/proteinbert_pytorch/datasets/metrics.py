"""Scores predictions as the official evaluate_by_len does. Imports no framework."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.metrics import confusion_matrix, multilabel_confusion_matrix, roc_auc_score

from ..errors import warn
from ..spec.tasks import THRESHOLD, Task
from .labels import Dataset

_MOST_CLASSES_IN_A_MATRIX = 100  # past this, only the pairs that occur are listed


def score_by_length(
    task: Task,
    data: Dataset,
    predictions: Sequence[NDArray[Any]],
    seq_lens: Sequence[int],
    name: str = "the",
) -> dict[str, Any]:
    """Per residue, `records` counts residues, as in the original. An undefined score is None."""

    def joined(seq_len: int | str) -> tuple[NDArray[Any], NDArray[Any]]:
        chosen = [i for i, length in enumerate(seq_lens) if seq_len in (length, "all")]
        join = np.vstack if task.kind == "multilabel" else np.hstack
        return join([data.targets[i] for i in chosen]), np.vstack([predictions[i] for i in chosen])

    rows = []
    lengths: list[int | str] = [*sorted(set(seq_lens)), "all"]
    for seq_len in lengths:
        truth, found = joined(seq_len)
        rows.append(
            {"seq_len": seq_len, "records": len(truth), "score": _score(task, truth, found)}
        )
    if rows[-1]["score"] is None:
        cause = "the model gives every record the same value"
        if not np.ptp(truth, axis=0).any():
            cause = f"the labels of its {len(data)} records do not vary. Score more records"
        warn(f"{name} score is undefined, since {cause}")
    return {
        "metric": task.metric,
        "score": rows[-1]["score"],
        "by_length": rows,
        "confusion": _confusion(task, data.unknown, *joined("all")),
    }


def _score(task: Task, truth: NDArray[Any], found: NDArray[Any]) -> float | None:
    if task.kind == "categorical":
        return float(np.mean(found.argmax(axis=1) == truth))
    if task.kind == "numeric":
        varies = np.ptp(truth) > 0 and np.ptp(found) > 0
        return float(spearmanr(truth, found[:, 0]).statistic) if varies else None
    columns = zip(truth.reshape(found.shape).T, found.T, strict=True)
    areas = [roc_auc_score(labels, scores) for labels, scores in columns if np.ptp(labels) > 0]
    return float(np.mean(areas)) if areas else None


def _confusion(
    task: Task, unknown: Sequence[str], truth: NDArray[Any], found: NDArray[Any]
) -> dict[str, Any] | None:
    """Rows are true classes, and columns predicted ones."""
    if task.kind == "numeric":
        return None
    if task.kind == "multilabel":
        tables = multilabel_confusion_matrix(truth.astype(bool), found >= THRESHOLD)
        columns = ["true negative", "false positive", "false negative", "true positive"]
        counts = tables[-task.n_outputs :].reshape(-1, 4)  # one class alone is read as two
        return {"rows": list(task.classes), "columns": columns, "counts": counts.tolist()}
    chosen = found[:, 0] >= THRESHOLD if task.kind == "binary" else found.argmax(axis=1)
    rows = [*task.classes, *unknown]
    if len(rows) > _MOST_CLASSES_IN_A_MATRIX:
        pairs = Counter(zip(truth.astype(int).tolist(), chosen.tolist(), strict=True))
        return {"pairs": [[rows[true], rows[said], n] for (true, said), n in sorted(pairs.items())]}
    counts = confusion_matrix(truth.astype(int), chosen.astype(int), labels=range(len(rows)))
    counts = counts[:, : len(task.classes)]
    return {"rows": rows, "columns": list(task.classes), "counts": counts.tolist()}
