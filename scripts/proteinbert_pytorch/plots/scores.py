"""A run's one picture: predicted against measured, or ROC and precision-recall, with baselines."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve, roc_curve

from ..datasets.assessment import Assessment
from ..datasets.linear import as_outputs
from .canvas import picture

_MOST_POINTS = 5000
_MOST_VALUES = 1_000_000


def plot_scores(scored: Assessment, report: Mapping[str, Any], target: Path) -> None:
    scores = {"ProteinBERT": report["score"]} | {
        n: b["score"] for n, b in report["baselines"].items()
    }
    models = {"ProteinBERT": scored.found, **scored.baselines}
    is_numeric = scored.task.kind == "numeric"
    most_rows = _MOST_POINTS if is_numeric else max(_MOST_VALUES // scored.task.n_outputs, 1)
    shown = np.random.RandomState(0).permutation(len(scored.truth))[:most_rows]
    curves = {}
    for name, values in models.items():
        score = "undefined" if scores[name] is None else f"{scores[name]:.3f}"
        curves[f"{name}: {scored.task.metric} {score}"] = values[shown].ravel()
    truth = as_outputs(scored.truth[shown], scored.task).ravel()
    with picture(target, 9, 4.6) as figure:
        (_draw_values if is_numeric else _draw_curves)(figure, truth, curves)
        title = f"{scored.name.capitalize()} score, on {len(scored.data)} records"
        if scored.task.n_outputs > 1:
            title += ". The curves pool all classes"
        figure.suptitle(title)


def _draw_values(figure: Figure, truth: NDArray[Any], models: dict[str, NDArray[Any]]) -> None:
    ours, (mean_name, mean), fitted = models.items()
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    ends = truth.min(), truth.max()
    for axes, (name, values), colour in zip(panels, (ours, fitted), ("C0", "C2"), strict=True):
        axes.plot(truth, values, ".", color=colour, ms=4, alpha=0.5)
        axes.plot(ends, ends, "k-", lw=0.8, label="predicted = measured")
        axes.plot(ends, [mean[0]] * 2, "C1--", lw=1, label=mean_name)
        axes.set(title=name, xlabel="measured")
    panels[0].set_ylabel("predicted")
    panels[0].legend(loc="upper left")


def _draw_curves(figure: Figure, truth: NDArray[Any], models: dict[str, NDArray[Any]]) -> None:
    roc, precise = figure.subplots(1, 2)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precise.set(title="Precision-recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    if not np.ptp(truth):
        roc.text(0.5, 0.5, "the labels do not vary", ha="center")
        return
    for name, values in models.items():
        roc.plot(*roc_curve(truth, values)[:2], label=name)
        precision, recall, _ = precision_recall_curve(truth, values)
        precise.step(recall, [*precision[:-1], precision[-2]], where="post")
    roc.legend(loc="lower right")
