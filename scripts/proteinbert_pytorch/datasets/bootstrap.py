"""Scores on resampled records, which show how far a score depends on the records that it got.

A resample is a count for each record, so the values are sorted only once for all resamples.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..spec.tasks import Task

Values = NDArray[Any]

_WORK = 30_000_000  # values times resamples
_VALUES_AT_ONCE = 2_000_000


def resampled_scores(task: Task, truth: Values, found: Values, sizes: Sequence[int]) -> Values:
    """Return one score per resample, NaN where it is undefined. `sizes` are rows per record.

    The same records always get the same resamples, so two models' results can be subtracted.
    """
    n_values = truth.size if task.kind == "multilabel" else len(truth)
    n_resamples = int(np.clip(_WORK // n_values, 100, 1000))
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [_scores(task, truth, found, counts) for counts in _counts(sizes, n_resamples)]
    return np.concatenate(parts)


def interval(scores: Values) -> list[float] | None:
    """Return the middle 95% of the scores that are defined."""
    defined = scores[np.isfinite(scores)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None


def _counts(sizes: Sequence[int], n_resamples: int) -> Iterator[Values]:
    random, n = np.random.RandomState(0), len(sizes)
    step = max(_VALUES_AT_ONCE // sum(sizes), 1)
    for start in range(0, n_resamples, step):
        drawn = random.randint(n, size=(min(step, n_resamples - start), n))
        counts = np.array([np.bincount(row, minlength=n) for row in drawn], np.float64)
        yield np.repeat(counts, sizes, axis=1)


def _scores(task: Task, truth: Values, found: Values, counts: Values) -> Values:
    if task.kind == "categorical":
        return np.asarray(counts @ (found.argmax(axis=1) == truth) / counts.sum(axis=1))
    if task.kind == "numeric":
        if not np.ptp(found):
            return np.zeros(len(counts))  # a constant ranks nothing
        middle = counts.sum(axis=1, keepdims=True) / 2
        x, y = _ranks(truth, counts) - middle, _ranks(found[:, 0], counts) - middle
        spreads = (counts * x * x).sum(axis=1) * (counts * y * y).sum(axis=1)
        return np.asarray((counts * x * y).sum(axis=1) / np.sqrt(spreads))
    columns = zip(truth.reshape(found.shape).T, found.T, strict=True)
    areas = np.array([_auc(labels, scores, counts) for labels, scores in columns])
    return np.asarray(np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0))


def _auc(labels: Values, scores: Values, counts: Values) -> Values:
    n_positive = counts @ labels
    n_pairs = n_positive * (counts.sum(axis=1) - n_positive)
    wins = (counts * _ranks(scores, counts)) @ labels - n_positive**2 / 2
    return np.where(n_pairs > 0, wins / n_pairs, np.nan)


def _ranks(values: Values, counts: Values) -> Values:
    """For each resample, count the values below each one, and half of those equal to it."""
    _, level, sizes = np.unique(values, return_inverse=True, return_counts=True)
    starts = np.cumsum(sizes) - sizes
    at_level = np.add.reduceat(counts[:, np.argsort(level, kind="stable")], starts, axis=1)
    return np.asarray((at_level.cumsum(axis=1) - at_level / 2)[:, level])
