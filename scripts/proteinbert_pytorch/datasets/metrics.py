"""Scores predictions as the official evaluate_by_len does, and as papers do."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sklearn.metrics import (
    average_precision_score,
    confusion_matrix,
    multilabel_confusion_matrix,
    precision_recall_curve,
    roc_auc_score,
)

from ..errors import warn
from ..spec.tasks import THRESHOLD, Task
from .labels import Dataset

_RARE = 0.25  # the share of positives
_MOST_CLASSES_IN_A_MATRIX = 100  # past this, only the pairs that occur are listed


def score_by_length(
    task: Task,
    data: Dataset,
    predictions: Sequence[NDArray[Any]],
    seq_lens: Sequence[int],
    name: str = "the",
    threshold: float = THRESHOLD,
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
            {"seq_len": seq_len, "records": len(truth), "score": main_score(task, truth, found)}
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
        "confusion": _confusion(task, data.unknown, *joined("all"), threshold),
    }


def main_score(task: Task, truth: NDArray[Any], found: NDArray[Any]) -> float | None:
    if task.kind == "categorical":
        return float(np.mean(found.argmax(axis=1) == truth))
    if task.kind == "numeric":
        varies = np.ptp(truth) > 0 and np.ptp(found) > 0
        return float(spearmanr(truth, found[:, 0]).statistic) if varies else None
    columns = zip(truth.reshape(found.shape).T, found.T, strict=True)
    areas = [roc_auc_score(labels, scores) for labels, scores in columns if np.ptp(labels) > 0]
    return float(np.mean(areas)) if areas else None


def _confusion(
    task: Task, unknown: Sequence[str], truth: NDArray[Any], found: NDArray[Any], threshold: float
) -> dict[str, Any] | None:
    """Rows are true classes, and columns predicted ones."""
    if task.kind == "numeric":
        return None
    if task.kind == "multilabel":
        tables = multilabel_confusion_matrix(truth.astype(bool), found >= threshold)
        columns = ["true negative", "false positive", "false negative", "true positive"]
        counts = tables[-task.n_outputs :].reshape(-1, 4)  # one class alone is read as two
        return {"rows": list(task.classes), "columns": columns, "counts": counts.tolist()}
    chosen = found[:, 0] >= threshold if task.kind == "binary" else found.argmax(axis=1)
    rows = [*task.classes, *unknown]
    if len(rows) > _MOST_CLASSES_IN_A_MATRIX:
        pairs = Counter(zip(truth.astype(int).tolist(), chosen.tolist(), strict=True))
        return {"pairs": [[rows[true], rows[said], n] for (true, said), n in sorted(pairs.items())]}
    counts = confusion_matrix(truth.astype(int), chosen.astype(int), labels=range(len(rows)))
    counts = counts[:, : len(task.classes)]
    return {"rows": rows, "columns": list(task.classes), "counts": counts.tolist()}


def paper_metrics(
    task: Task, truth: NDArray[Any], found: NDArray[Any], threshold: float = THRESHOLD
) -> dict[str, Any]:
    """Compute the other figures that papers report. One that is undefined is None."""
    if task.kind == "numeric":
        values = found[:, 0].astype(np.float64)
        mse, varies = np.mean((values - truth) ** 2), np.ptp(truth) > 0
        return {
            "pearson": float(np.corrcoef(truth, values)[0, 1])
            if varies and np.ptp(values)
            else None,
            "r2": float(1 - mse / np.var(truth)) if varies else None,
            "rmse": float(np.sqrt(mse)),
        }
    if task.kind == "binary":
        return _of_one_class(truth == 1, found[:, 0], found[:, 0] >= threshold) | {
            "threshold": threshold
        }
    is_one_of, chosen = task.kind == "categorical", found.argmax(axis=1)
    per_class = {}
    for index, name in enumerate(task.classes):
        is_true = truth == index if is_one_of else truth[:, index] == 1
        is_said = chosen == index if is_one_of else found[:, index] >= threshold
        if is_true.any() or is_said.any():
            per_class[name] = _of_one_class(is_true, found[:, index], is_said)
    means: dict[str, Any] = {}
    for figure in ("auprc", "mcc", "f1"):
        defined = [row[figure] for row in per_class.values() if row[figure] is not None]
        means[figure] = float(np.mean(defined)) if defined else None
    if is_one_of:
        means["mcc"] = _multiclass_mcc(truth, chosen)
    else:
        means["threshold"] = threshold
    return means | {"per_class": per_class}


def suggested_threshold(task: Task, truth: NDArray[Any], found: NDArray[Any]) -> float | None:
    """For rare positives, find the cut that gives the best F1. Never pass it the test set."""
    if task.kind not in ("binary", "multilabel") or not 0 < truth.mean() <= _RARE:
        return None
    precision, recall, cuts = precision_recall_curve(truth.ravel(), found.ravel())
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return float(cuts[f1[:-1].argmax()])


def _of_one_class(
    is_true: NDArray[Any], scores: NDArray[Any], is_said: NDArray[Any]
) -> dict[str, Any]:
    n_true, n_said, n_hits = (int(x.sum()) for x in (is_true, is_said, is_true & is_said))
    return {
        "auprc": float(average_precision_score(is_true, scores)) if n_true else None,
        "mcc": _multiclass_mcc(is_true.astype(int), is_said.astype(int)),
        "f1": 2 * n_hits / (n_true + n_said) if n_true + n_said else None,
        "precision": n_hits / n_said if n_said else None,
        "recall": n_hits / n_true if n_true else None,
        "positives": n_true,
    }


def _multiclass_mcc(truth: NDArray[Any], chosen: NDArray[Any]) -> float:
    """It equals scikit-learn's, which builds a matrix of all classes by all classes."""
    size, n = max(truth.max(), chosen.max()) + 1, float(len(truth))
    true, said = (np.bincount(x, minlength=size).astype(float) for x in (truth, chosen))
    spread = (n * n - said @ said) * (n * n - true @ true)
    return float((np.sum(truth == chosen) * n - true @ said) / np.sqrt(spread)) if spread else 0.0
