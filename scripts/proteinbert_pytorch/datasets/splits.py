"""The training, validation and test sets of one task."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from ..errors import ProteinBertError, first_few, warn
from ..sequences.entries import TableForm
from ..spec.tasks import Task
from .examples import Examples
from .grouping import Indices, group_folds, groups_of, hold_out_groups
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
    form: TableForm = field(default_factory=TableForm)
    split_by: str = "random"
    between: Dataset | None = None  # variants with both held-out and trained positions
    valid_is_given: bool = False  # if not, a last fit that needs no validation may train on it

    @property
    def everything(self) -> Dataset:
        """Join all that a last fit may train on."""
        if self.valid_is_given:
            return self.train
        return self.train + self.valid + (self.between or Dataset([], []))

    def folds(self, n_folds: int) -> list[tuple[Indices, Indices]]:
        """Divide `everything`: for each fold, the indices to train on and those to predict."""
        data = self.everything
        if not 2 <= n_folds <= len(data) // 2:
            raise ProteinBertError(f"--folds must be from 2 to {len(data) // 2}, not {n_folds}")
        if self.split_by != "random":
            groups = groups_of(data, self.split_by, self.form.wild_type)
            return group_folds(groups, n_folds, self.split_by)
        strata = _strata(data, self.task)
        splitter = StratifiedKFold if strata and min(Counter(strata).values()) >= n_folds else KFold
        return list(splitter(n_folds, shuffle=True, random_state=0).split(data.seqs, strata))

    def holding_out(self, data: Dataset) -> "Splits":
        """Make these records the training set, minus a tenth for validation."""
        if self.split_by == "random":
            train, valid = hold_out(data, self.task)
            return replace(self, train=train, valid=valid, between=None, valid_is_given=False)
        groups = groups_of(data, self.split_by, self.form.wild_type)
        kept, held = hold_out_groups(groups, HELD_OUT_SHARE, self.split_by)
        between = data.subset(np.setdiff1d(np.arange(len(data)), [*kept, *held]))
        train, valid = replace(data.subset(kept), skipped=data.skipped), data.subset(held)
        return replace(self, train=train, valid=valid, between=between, valid_is_given=False)

    def capped(self, most_records: int | None, seed: int) -> "Splits":
        """Put each set in a random order, and cut it to that many records."""

        def sample(data: Dataset) -> Dataset:
            chosen = np.random.RandomState(seed).permutation(len(data))[:most_records]
            return replace(data.subset(chosen), skipped=data.skipped)

        return self._mapped(sample)

    def label_scale(self) -> tuple[float, float]:
        """Return the mean and the deviation of the training set's numeric labels."""
        values = np.hstack(self.train.targets)
        mean, deviation = float(values.mean()), float(values.std())
        if deviation < max(1e-6 * abs(mean), 1e-30):
            raise ProteinBertError(
                f"the labels vary by {deviation:.1e} around {mean:.6g}, which fp32 cannot hold: "
                "subtract their mean, or take their logarithm"
            )
        return mean, deviation

    def scaled(self, mean: float, deviation: float) -> "Splits":
        return self._mapped(lambda data: data.scaled(mean, deviation))

    def _mapped(self, change: Callable[[Dataset], Dataset]) -> "Splits":
        test, between = (data and change(data) for data in (self.test, self.between))
        train, valid = change(self.train), change(self.valid)
        return replace(self, train=train, valid=valid, test=test, between=between)

    def sha256(self, with_test: bool = False) -> str:
        """Digest all that training sees."""
        return self._digest(self.train, self.valid, self.between, self.test if with_test else None)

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
    split_by: str = "random",
) -> Splits:
    """With no validation set, a tenth of the training set is held out, as in the original."""
    train_set = encode(train, task, skip_invalid=skip_invalid)
    valid_set = encode(valid, task, skip_invalid=skip_invalid) if valid else None
    test_set = encode(test, task, skip_invalid=skip_invalid) if test else None
    given = valid_set or train_set
    splits = Splits(
        task, train_set, given, test_set, None, train.form, split_by, valid_is_given=True
    )
    if valid_set is None:
        splits = splits.holding_out(train_set)
        log.info(
            "no validation set: holding out %d of %d records", len(splits.valid), len(train_set)
        )
    for name, data in (("validation", splits.valid), ("test", test_set)):
        if data and (unseen := _unseen_classes(task, splits.train, data)):
            warn(
                f"{len(unseen)} classes of the {name} set are not in train, so they cannot be "
                f"learnt and count as wrong: {first_few(unseen)}"
            )
    return splits


def hold_out(data: Dataset, task: Task) -> tuple[Dataset, Dataset]:
    """Hold out a tenth, stratified wherever the classes allow it."""
    if len(data) < 2:
        raise ProteinBertError("one record cannot be split: give more, or pass --valid")
    strata = _strata(data, task)
    if strata and len(set(strata)) > np.ceil(HELD_OUT_SHARE * len(data)):
        strata = None
    kept, held = train_test_split(
        np.arange(len(data)), stratify=strata, test_size=HELD_OUT_SHARE, random_state=0
    )
    return replace(data.subset(kept), skipped=data.skipped), data.subset(held)


def _strata(data: Dataset, task: Task) -> list[int] | None:
    if task.kind not in ("binary", "categorical") or task.per_residue:
        return None
    labels = [int(target) for target in data.targets]
    return labels if min(Counter(labels).values()) >= 2 else None


def check_learnable(task: Task, train: Dataset) -> None:
    """Refuse a training set whose labels or sequences are all the same."""
    if len(set(train.seqs)) == 1 and not task.per_residue:
        raise ProteinBertError(
            f"all {len(train)} training records have the same sequence. If the table has a column "
            "of variants, pass --wild-type FILE"
        )
    values = train.stacked(task)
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
