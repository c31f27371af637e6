"""One regularised linear model for every task. The probe and the baselines both use it.

Ridge regression is fitted to the values, or to a 0 or 1 per class. For classes, its outputs are
then scaled into logits, so that a sigmoid or softmax gives probabilities.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.linalg import LinAlgWarning
from scipy.optimize import minimize_scalar
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from ..spec.tasks import Task
from .labels import Dataset

_STRENGTHS = np.logspace(-2, 6, 17)
_MOST_ROWS_TO_CHOOSE_ON = 3000  # leave-one-out takes the cube of this
_MOST_OUTPUTS_ONE_BY_ONE = 30


class Linear(NamedTuple):
    kernel: NDArray[Any]  # (features, outputs)
    bias: NDArray[Any]
    strength: float

    def predict(self, features: Any, task: Task) -> NDArray[Any]:
        logits = np.asarray(features @ self.kernel + self.bias)
        if task.kind == "numeric":
            return logits
        is_one_of = task.kind == "categorical"
        return np.asarray(special.softmax(logits, axis=1) if is_one_of else special.expit(logits))


def as_outputs(truth: NDArray[Any], task: Task) -> NDArray[np.float64]:
    """Lay targets out as a model's outputs are: (rows, outputs)."""
    if task.kind == "categorical":
        return (truth[:, None] == np.arange(task.n_outputs)).astype(np.float64)
    return truth.reshape(len(truth), -1).astype(np.float64)


def fit_linear(features: Any, data: Dataset, task: Task) -> Linear:
    """Choose the strength by leave-one-out on the training rows. `features` may be overwritten."""
    targets = as_outputs(data.stacked(task), task)
    # A row's replicate would give its label away, and no regularisation would then look best.
    rows = data.distinct_rows(task) if len(set(data.seqs)) > 1 else len(targets)
    chosen = np.random.RandomState(0).permutation(rows)[:_MOST_ROWS_TO_CHOOSE_ON]
    sample, sample_targets = features[chosen].astype(np.float64), targets[chosen]
    ridge = RidgeCV(_STRENGTHS).fit(sample, sample_targets)
    strength = float(ridge.alpha_)
    if len(chosen) == len(targets):
        kernel, bias = ridge.coef_.reshape(task.n_outputs, -1).T, ridge.intercept_
    else:
        kernel, bias = _fit_on_all(features, targets, strength)
    bias = np.broadcast_to(bias, task.n_outputs)
    if task.kind == "numeric":
        return Linear(kernel, bias, strength)
    unseen = _cross_validated(sample, sample_targets, strength)
    slope, shift = _calibration(unseen, sample_targets, task)
    return Linear(kernel * slope, bias * slope + shift, strength)


def _fit_on_all(features: Any, targets: NDArray[Any], strength: float) -> tuple[Any, Any]:
    ridge, mean = Ridge(strength, copy_X=False), targets.mean(axis=0)
    if sparse.issparse(features) and targets.shape[1] > _MOST_OUTPUTS_ONE_BY_ONE:
        # The sparse solver takes the outputs one by one. This one does not, but has no intercept.
        ridge.set_params(solver="cholesky", fit_intercept=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LinAlgWarning)  # about directions that carry no signal
        ridge.fit(features, (targets - mean).astype(features.dtype))
    return ridge.coef_.reshape(targets.shape[1], -1).T, ridge.intercept_ + mean


def _cross_validated(features: Any, targets: NDArray[Any], strength: float) -> NDArray[Any]:
    """Predict each row from the others. The products of rows are computed once for all folds."""
    products = features @ features.T
    products = products.toarray() if sparse.issparse(products) else products
    centred = products - products.mean(0) - products.mean(1)[:, None] + products.mean()
    folds, mean = KFold(min(5, len(targets))), targets.mean(axis=0)
    ridge = KernelRidge(alpha=strength, kernel="precomputed")
    # The large constant stands for an intercept that is not regularised.
    found = cross_val_predict(ridge, centred + 1e3 * strength, targets - mean, cv=folds)
    return np.asarray(found.reshape(targets.shape) + mean)


def _calibration(found: NDArray[Any], targets: NDArray[Any], task: Task) -> tuple[Any, Any]:
    """Find the slope and shift that turn ridge's outputs into logits. Slopes are never negative."""
    if task.kind == "categorical":

        def loss(slope: float) -> float:
            return -float(np.sum(special.log_softmax(slope * found, axis=1) * targets))

        return minimize_scalar(loss, bounds=(0.1, 100), method="bounded").x, 0.0
    slopes, shifts = [], []
    for outputs, labels in zip(found.T, targets.T, strict=True):
        slope, shift = 0.0, 0.0
        if np.ptp(labels):
            platt = LogisticRegression(C=100).fit(outputs[:, None], labels)
            slope, shift = platt.coef_.item(), platt.intercept_.item()
        if slope < 0.1:  # no signal, so it predicts about the share of positives
            slope = 0.1
            shift = special.logit((labels.sum() + 0.5) / (len(labels) + 1)) - slope * labels.mean()
        slopes.append(slope)
        shifts.append(shift)
    return np.array(slopes), np.array(shifts)
