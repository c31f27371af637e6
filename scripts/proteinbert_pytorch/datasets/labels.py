"""From labels as people write them to a task's classes and targets."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError, bullet_list, warn
from ..sequences.records import Skipped
from ..spec.tasks import Task, check_kind
from .examples import Example, Examples

log = logging.getLogger(__name__)

_PAIRS = [
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("-", "+"),
]
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "?")
_BETWEEN_RESIDUES = re.compile(r"[\s;]+|,\s")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Dataset:
    seqs: Sequence[str]
    # One a protein: its class index or value, one of those a residue, or a 0 or 1 a class.
    targets: Sequence[NDArray[Any]]
    unknown: Sequence[str] = ()  # classes that the task lacks, numbered on from its own
    skipped: Sequence[Skipped] = ()

    def __len__(self) -> int:
        return len(self.seqs)

    def subset(self, indices: Iterable[int]) -> "Dataset":
        chosen = list(indices)
        seqs, targets = [self.seqs[i] for i in chosen], [self.targets[i] for i in chosen]
        return Dataset(seqs, targets, self.unknown)


def infer_task(
    kind: str,
    per_residue: bool,
    sets: Sequence[Examples],
    *,
    positive: str | None = None,
    separator: str | None = None,
) -> Task:
    """The task whose classes are the labels of these sets."""
    check_kind(kind, per_residue)
    if positive is not None and kind != "binary":
        raise ProteinBertError("--positive-label applies to a binary task only")
    if kind == "numeric":
        return Task(kind, per_residue)
    rows = [row for examples in sets for row in examples.rows]
    separator = separator or next((s for s in ";|," if any(s in row.label for row in rows)), ";")
    counts: Counter[str] = Counter()
    for row in rows:
        try:
            counts.update(_split(row, kind, per_residue, separator))
        except ProteinBertError:
            continue  # `encode` names it
    if kind == "binary":
        classes = _binary_classes(counts, positive)
    else:
        classes = tuple(sorted(counts))
    if len(classes) < (1 if kind == "multilabel" else 2):
        first = rows[0]
        raise ProteinBertError(
            f"{sets[0].name} has too few classes to learn from: {list(classes)}. Its first label "
            f"is {first.label[:40]!r}, for {len(first.seq)} residues. Check --task, --per-residue "
            "and --label-column"
        )
    for name in classes:
        if name.casefold() in _MISSING:
            warn(f"{name!r} is read as a class, not as a missing label")
    return Task(kind, per_residue, classes, separator if kind == "multilabel" else ";")


def encode(examples: Examples, task: Task, *, skip_invalid: bool = False) -> Dataset:
    """Refuse, by row, each label that does not fit the task."""
    indices = {name: index for index, name in enumerate(task.classes)}
    read: Callable[[str], float]
    if task.kind == "numeric":
        read = _number_reader(examples, task)
    elif task.kind == "binary":
        read = _binary_reader(task)
    else:

        def read(label: str) -> int:
            return indices.setdefault(label, len(indices))

    seqs, targets, invalid = [], [], []
    for row in examples.rows:
        try:
            labels = _split(row, task.kind, task.per_residue, task.separator)
            targets.append(_target([read(label) for label in labels], task))
            seqs.append(row.seq)
        except ProteinBertError as error:
            invalid.append(Skipped(row.id, row.place, str(error)))
    if invalid and not (skip_invalid and seqs):
        raise ProteinBertError(
            f"{examples.name} has labels that do not fit a {task} task:\n"
            f"{bullet_list([str(record) for record in invalid])}\n"
            "Correct them, or pass --skip-invalid to go on without them"
        )
    for record in invalid:
        warn(f"skipped {record}")
    if task.kind == "multilabel" and (n := sum(not row.label for row in examples.rows)):
        warn(f"{examples.name}: {n} empty labels are read as 'none of the classes'")
    unknown = list(indices)[len(task.classes) :]
    return Dataset(seqs, targets, unknown, [*examples.skipped, *invalid])


def _split(row: Example, kind: str, per_residue: bool, separator: str) -> list[str]:
    if kind == "multilabel":
        return [label.strip() for label in row.label.split(separator) if label.strip()]
    if not row.label:
        raise ProteinBertError("no label")
    if not per_residue:
        return [row.label]
    text = row.label.removeprefix("[").removesuffix("]").strip()
    labels = _BETWEEN_RESIDUES.split(text)
    if len(labels) == 1 and "," in text and (len(row.seq) > 1 or kind != "numeric"):
        labels = text.split(",")
    elif len(labels) == 1 and kind != "numeric" and len(row.seq) > 1:
        labels = list(text)
    if len(labels) != len(row.seq):
        raise ProteinBertError(f"{len(row.seq)} residues, but {len(labels)} labels")
    if not all(labels):
        raise ProteinBertError(f"no label for residue {labels.index('') + 1}")
    return labels


def _target(values: list[float], task: Task) -> NDArray[Any]:
    if task.kind == "multilabel":
        return np.isin(np.arange(task.n_outputs), values).astype(np.float32)
    dtype = np.int64 if task.kind == "categorical" else np.float64
    return np.array(values if task.per_residue else values[0], dtype)


def _spelling_free(label: str) -> str:
    """Yes, YES and yes are one label, and so are 1, +1 and 1.0."""
    whole = re.fullmatch(r"\+?(-?\d+)([.,]0*)?", label)
    return whole[1] if whole else label.casefold()


def _binary_classes(counts: Counter[str], positive: str | None) -> tuple[str, ...]:
    """The two commonest labels, each in its commonest spelling. `encode` names any third."""
    totals: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for label, count in counts.most_common():
        totals[_spelling_free(label)] += count
        spelling.setdefault(_spelling_free(label), label)
    usual = next((list(pair) for pair in _PAIRS if all(key in totals for key in pair)), None)
    keys = usual or sorted(key for key, _ in totals.most_common(2))
    if positive is not None:
        if _spelling_free(positive) not in keys:
            raise ProteinBertError(f"--positive-label {positive!r} is not one of the labels {keys}")
        keys.sort(key=lambda key: key == _spelling_free(positive))
    elif not usual and len(keys) == 2:
        log.info("the positive class is %r; --positive-label changes that", spelling[keys[1]])
    return tuple(spelling[key] for key in keys)


def _binary_reader(task: Task) -> Callable[[str], float]:
    keys = [_spelling_free(name) for name in task.classes]

    def read(label: str) -> float:
        if (key := _spelling_free(label)) not in keys:
            raise ProteinBertError(
                f"{label[:40]!r} is neither {task.classes[0]!r} nor {task.classes[1]!r}"
            )
        return keys.index(key)

    return read


def _number_reader(examples: Examples, task: Task) -> Callable[[str], float]:
    """A comma is a decimal mark only if the column has no point, and shows it beyond doubt."""
    between = _BETWEEN_RESIDUES.split if task.per_residue else lambda label: [label]
    cells = [cell for row in examples.rows for cell in between(row.label)]
    decimal_comma = not any("." in cell for cell in cells) and any(
        re.fullmatch(r"[-+\u2212]?\d*,\d+([eE].*)?", cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for cell in cells
    )

    def read(label: str) -> float:
        text = label.replace("\u2212", "-").replace(",", "." if decimal_comma else ",")
        try:
            value = math.nan if "_" in text else float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= float(np.finfo(np.float32).max):
            hint = " (its comma could mark decimals or thousands)" if "," in text else ""
            raise ProteinBertError(f"{label[:40]!r} is not a plain finite number{hint}")
        return value

    return read
