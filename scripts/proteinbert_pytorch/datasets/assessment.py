"""A score with all that is needed to trust it: its interval, other metrics, and baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import warn
from ..spec.tasks import THRESHOLD, Task
from .bootstrap import interval, resampled_scores
from .labels import Dataset
from .metrics import main_score, paper_metrics, score_by_length

_FEWEST_TO_JUDGE = 10  # records; resamples of fewer can all agree by chance


@dataclass(frozen=True)
class Assessment:
    name: str  # "the test", for messages
    task: Task
    data: Dataset
    predictions: Sequence[NDArray[Any]]  # one per record
    seq_lens: Sequence[int]
    baselines: Mapping[str, NDArray[Any]]  # (rows, outputs) each

    @property
    def truth(self) -> NDArray[Any]:
        return self.data.stacked(self.task)

    @property
    def found(self) -> NDArray[Any]:
        return np.vstack(self.predictions)

    def report(self, threshold: float = THRESHOLD, judge: bool = True) -> dict[str, Any]:
        """With `judge`, warn of each baseline that the model is not clearly above."""
        task, truth, found = self.task, self.truth, self.found
        report = score_by_length(
            task, self.data, self.predictions, self.seq_lens, self.name, threshold
        )
        sizes = [len(seq) if task.per_residue else 1 for seq in self.data.seqs]
        ours, baselines = resampled_scores(task, truth, found, sizes), {}
        for name, values in self.baselines.items():
            score = main_score(task, truth, values)
            if task.kind == "numeric" and not np.ptp(values):
                score = 0.0  # a constant ranks nothing
            theirs = resampled_scores(task, truth, values, sizes)
            lead = interval(ours - theirs)
            is_above = len(self.data) >= _FEWEST_TO_JUDGE and bool(lead and lead[0] > 0)
            baselines[name] = {
                "score": score,
                "interval": interval(theirs),
                "lead": lead,
                "clearly_above": is_above,
            }
            if task.kind == "numeric":
                baselines[name]["rmse"] = paper_metrics(task, truth, values)["rmse"]
            if judge and not is_above and None not in (score, report["score"]):
                warn(
                    f"{self.name} {task.metric}, {report['score']:.3f}, is not clearly above a "
                    f"baseline's: {name} gets {score:.3f} on the same {len(self.data)} records"
                )
        return report | {
            "interval": None if report["score"] is None else interval(ours),
            "metrics": paper_metrics(task, truth, found, threshold),
            "baselines": baselines,
        }
