"""The training, validation and test sets of one task."""

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import train_test_split

from ..errors import ProteinBertError, first_few, warn
from ..spec.tasks import Task
from .examples import Examples
from .labels import Dataset, encode

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    task: Task
    train: Dataset
    valid: Dataset
    test: Dataset | None
    note: str | None = None  # why scores on these are not what they may seem

    def capped(self, most_records: int | None, seed: int) -> "Splits":
        """Put each set in a random order, and cut it to that many records."""

        def sample(data: Dataset) -> Dataset:
            chosen = np.random.RandomState(seed).permutation(len(data))[:most_records]
            return replace(data.subset(chosen), skipped=data.skipped)

        test = self.test and sample(self.test)
        return replace(self, train=sample(self.train), valid=sample(self.valid), test=test)

    def standardised(self) -> tuple["Splits", float, float]:
        """Give numeric labels the training set's mean of 0 and deviation of 1, and return both."""
        values = np.hstack(self.train.targets)
        mean, deviation = float(values.mean()), float(values.std())
        if deviation < max(1e-6 * abs(mean), 1e-30):
            raise ProteinBertError(
                f"the labels vary by {deviation:.1e} around {mean:.6g}, which fp32 cannot hold: "
                "subtract their mean, or take their logarithm"
            )

        def scaled(data: Dataset) -> Dataset:
            targets = [np.asarray((target - mean) / deviation) for target in data.targets]
            return replace(data, targets=targets)

        test = self.test and scaled(self.test)
        splits = replace(self, train=scaled(self.train), valid=scaled(self.valid), test=test)
        return splits, mean, deviation

    def sha256(self, with_test: bool = False) -> str:
        """Digest all that training sees."""
        return self._digest(self.train, self.valid, self.test if with_test else None)

    def test_sha256(self) -> str:
        return self._digest(self.test, with_task=False)

    def _digest(self, *sets: Dataset | None, with_task: bool = True) -> str:
        digest = hashlib.sha256(repr(self.task).encode() if with_task else b"")
        for data in filter(None, sets):
            digest.update(" ".join(data.seqs).encode())
            for target in data.targets:
                digest.update(target.tobytes())
        return digest.hexdigest()


def make_splits(
    task: Task,
    train: Examples,
    valid: Examples | None,
    test: Examples | None,
    *,
    skip_invalid: bool = False,
) -> Splits:
    """With no validation set, a tenth of the training set is held out, as in the original."""
    train_set = encode(train, task, skip_invalid=skip_invalid)
    valid_set = encode(valid, task, skip_invalid=skip_invalid) if valid else None
    test_set = encode(test, task, skip_invalid=skip_invalid) if test else None
    if valid_set is None:
        kept, held = hold_out(train_set, task)
        log.info("no validation set: holding out %d of %d records", len(held), len(train_set))
        train_set, valid_set = kept, held
    for name, data in (("validation", valid_set), ("test", test_set)):
        if data and (unseen := _unseen_classes(task, train_set, data)):
            warn(
                f"{len(unseen)} classes of the {name} set are not in train, so they cannot be "
                f"learnt and count as wrong: {first_few(unseen)}"
            )
    return Splits(task, train_set, valid_set, test_set)


def hold_out(data: Dataset, task: Task) -> tuple[Dataset, Dataset]:
    """Hold out a tenth, stratified wherever the classes allow it."""
    if len(data) < 2:
        raise ProteinBertError("one record cannot be split: give more, or pass --valid")
    strata = None
    if task.kind in ("binary", "categorical") and not task.per_residue:
        labels = [int(target) for target in data.targets]
        sizes = Counter(labels)
        if min(sizes.values()) >= 2 and len(sizes) <= np.ceil(HELD_OUT_SHARE * len(data)):
            strata = labels
    kept, held = train_test_split(
        np.arange(len(data)), stratify=strata, test_size=HELD_OUT_SHARE, random_state=0
    )
    return replace(data.subset(kept), skipped=data.skipped), data.subset(held)


def check_learnable(task: Task, train: Dataset) -> None:
    """Refuse a training set whose labels are all the same."""
    values = np.vstack(train.targets) if task.kind == "multilabel" else np.hstack(train.targets)
    if np.ptp(values, axis=0).any():
        return
    label = "the same labels"
    if task.kind != "multilabel":
        label = f"the label {task.classes[int(values[0])] if task.classes else values[0]}"
    raise ProteinBertError(
        f"all {len(train)} records that are left to train on have {label}, so there is nothing to "
        "learn. Check --label-column and --seq-len. If a class is too rare to survive the split, "
        "give more records of it, or your own --valid"
    )


def _unseen_classes(task: Task, train: Dataset, other: Dataset) -> Sequence[str]:
    def present(data: Dataset) -> set[int]:
        if task.kind == "multilabel":
            return set(np.flatnonzero(np.any(data.targets, axis=0)).tolist())
        return set(np.unique(np.hstack(data.targets)).astype(int).tolist())

    if task.kind == "numeric":
        return []
    missing = sorted(present(other) - present(train))
    return [*(task.classes[i] for i in missing if i < len(task.classes)), *other.unknown]
