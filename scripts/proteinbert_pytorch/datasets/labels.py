"""From labels as people write them to a task's classes and targets."""

import itertools
import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError, bullet_list, first_few, warn
from ..sequences.entries import Label, Skipped, fingerprint, warn_of_skipped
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
MAX_CLASSES = 10_000  # each takes 62 kB in the head, and six times that while it is trained
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(?:\.0+)?")
_BITS = {"0": 0, "0.0": 0, "0.": 0, "false": 0, "1": 1, "1.0": 1, "1.": 1, "true": 1}
_MISSING = ("na", "n/a", "#n/a", "nan", "null", "?")
_BETWEEN_RESIDUES = re.compile(r"[\s;]+|,\s")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Dataset:
    seqs: Sequence[str]
    # For each protein: its class index or value, one of those per residue, or 0 or 1 per class.
    targets: Sequence[NDArray[Any]]
    unknown: Sequence[str] = ()  # classes that the task lacks, numbered on from its own
    skipped: Sequence[Skipped] = ()
    ids: Sequence[str] = ()  # for messages; empty if the records have none
    groups: Sequence[str] = ()  # from the --split-by column

    def __len__(self) -> int:
        return len(self.seqs)

    def subset(self, indices: Iterable[int]) -> "Dataset":
        chosen = list(indices)
        seqs, targets = [self.seqs[i] for i in chosen], [self.targets[i] for i in chosen]
        ids = [self.ids[i] for i in chosen] if self.ids else ()
        groups = [self.groups[i] for i in chosen] if self.groups else ()
        return Dataset(seqs, targets, self.unknown, ids=ids, groups=groups)

    def __add__(self, other: "Dataset") -> "Dataset":
        return Dataset(
            [*self.seqs, *other.seqs],
            [*self.targets, *other.targets],
            ids=[*self.ids, *other.ids],
            groups=[*self.groups, *other.groups],
        )

    def fingerprints(self) -> list[str]:
        return sorted(set(map(fingerprint, self.seqs)))

    def distinct_rows(self, task: Task) -> NDArray[np.intp]:
        """List the rows of `stacked` that belong to the first copy of each sequence."""
        firsts: dict[str, int] = {}
        is_first = [firsts.setdefault(seq, i) == i for i, seq in enumerate(self.seqs)]
        sizes = [len(seq) if task.per_residue else 1 for seq in self.seqs]
        return np.flatnonzero(np.repeat(is_first, sizes))

    def scaled(self, mean: float, deviation: float) -> "Dataset":
        if (mean, deviation) == (0, 1):
            return self  # classes stay whole numbers
        return replace(self, targets=[np.asarray((x - mean) / deviation) for x in self.targets])

    def stacked(self, task: Task) -> NDArray[Any]:
        """Join the targets into one array, with a row per protein or per residue."""
        return np.vstack(self.targets) if task.kind == "multilabel" else np.hstack(self.targets)


def infer_task(
    kind: str,
    per_residue: bool,
    sets: Sequence[Examples],
    *,
    positive: str | None = None,
    separator: str | None = None,
    text_order: bool = False,
) -> Task:
    """Make the task whose classes are the labels of these sets.

    Whole numbers are sorted by value, unless `text_order` asks for the original's order.
    """
    check_kind(kind, per_residue)
    if positive is not None and kind != "binary":
        raise ProteinBertError("--positive-label applies to a binary task only")
    if separator is not None and kind != "multilabel":
        raise ProteinBertError("--label-separator applies to a multilabel task only")
    if kind == "numeric":
        return Task(kind, per_residue)
    rows = [row for examples in sets for row in examples.rows]
    if kind == "multilabel" and (width := _multi_hot_width(rows)):
        _check_class_count(width, sets[0].name)
        log.info("each label is %d zeros and ones, so the classes are 0 to %d", width, width - 1)
        return Task(kind, per_residue, tuple(map(str, range(width))))
    separator = separator or _separator(rows)
    counts: Counter[str] = Counter()
    for row in rows:
        try:
            counts.update(_split(row, kind, per_residue, separator))
        except ProteinBertError:
            continue  # `encode` names it
    if kind == "binary":
        classes = _binary_classes(counts, positive)
    else:
        classes = tuple(sorted(counts)) if text_order else _distinct_classes(counts)
    if len(classes) < (1 if kind == "multilabel" else 2):
        first = rows[0]
        raise ProteinBertError(
            f"{sets[0].name} has too few classes to learn from: {list(classes)}. Its first label "
            f"is {first.label[:40]!r}, for {len(first.seq)} residues. Check --task, --per-residue "
            "and --label-column. Rows of zeros and ones, one per class, are a multilabel task"
        )
    _check_class_count(len(classes), sets[0].name)
    _warn_of_odd_classes(classes, counts)
    return Task(kind, per_residue, classes, separator if kind == "multilabel" else ";")


def encode(examples: Examples, task: Task, *, skip_invalid: bool = False) -> Dataset:
    """Turn labels into targets, and refuse by row each label that does not fit the task."""
    unknown: dict[str, int] = {}
    read: Callable[[str], float]
    if task.kind == "numeric":
        read = _number_reader(examples, task)
    elif task.kind == "binary":
        read = _binary_reader(task)
    else:
        read = _class_reader(task, unknown)
    rows, separator = examples.rows, task.separator
    if task.kind == "multilabel":
        rows, separator = _as_class_lists(examples, task), _separator_for(task, rows)
    kept, targets, invalid = [], [], []
    for row in rows:
        try:
            labels = _split(row, task.kind, task.per_residue, separator)
            targets.append(_target([read(label) for label in labels], task))
            kept.append(row)
        except ProteinBertError as error:
            invalid.append(Skipped(row.id, row.place, str(error)))
    if invalid and not (skip_invalid and kept):
        raise ProteinBertError(
            f"{examples.name} has labels that do not fit a {task} task:\n"
            f"{bullet_list([str(record) for record in invalid])}\n"
            + (
                "Correct them, or pass --skip-invalid to go on without them"
                if kept
                else "None fits: check --label-column and --task"
            )
        )
    warn_of_skipped(examples.name, invalid)
    if task.kind == "multilabel" and (empty := [r.id for r in examples.rows if r.label == ""]):
        warn(
            f"{examples.name}: {len(empty)} empty labels are read as 'none of the classes': "
            f"{first_few(empty)}"
        )
    seqs, ids, groups = ([getattr(row, name) for row in kept] for name in ("seq", "id", "group"))
    return Dataset(seqs, targets, list(unknown), [*examples.skipped, *invalid], ids, groups)


def _check_class_count(n_classes: int, source: str) -> None:
    if n_classes > MAX_CLASSES:
        raise ProteinBertError(
            f"{source} has {n_classes} classes, and the limit is {MAX_CLASSES}. If the labels are "
            "measurements, use --task numeric"
        )


def _warn_of_odd_classes(classes: Sequence[str], counts: Counter[str]) -> None:
    for name in classes:
        if name.casefold() in _MISSING:
            warn(f"{name!r} is read as a class, not as a missing label")
    spellings = Counter(name.casefold() for name in classes)
    # Single letters are left out: some alphabets of structure use both cases.
    if alike := [name for name in classes if len(name) > 1 and spellings[name.casefold()] > 1]:
        warn(f"these are separate classes, though they differ only in case: {first_few(alike)}")
    if len(classes) > 10 and 2 * len(classes) > counts.total():
        warn(
            f"there are {len(classes)} classes for {counts.total()} labels. Check --label-column, "
            "and use --task numeric for measurements"
        )


def _class_key(label: str) -> str:
    """1 and 1.0 are one class. 01 and 1.10 may be codes, so they stay as they are."""
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] if whole else label


def _distinct_classes(counts: Counter[str]) -> tuple[str, ...]:
    spelling: dict[str, str] = {}
    for label, _ in counts.most_common():
        spelling.setdefault(_class_key(label), label)
    if all(map(_WHOLE_NUMBER.fullmatch, spelling)):
        return tuple(spelling[key] for key in sorted(spelling, key=int))
    return tuple(sorted(spelling.values()))


def _class_reader(task: Task, unknown: dict[str, int]) -> Callable[[str], float]:
    """A class that the task lacks is added to `unknown`, and numbered on from the task's own."""
    known = {_class_key(name): index for index, name in enumerate(task.classes)}
    known |= {name: index for index, name in enumerate(task.classes)}

    def read(label: str) -> int:
        index = known.get(label, known.get(_class_key(label)))
        if index is None:
            return unknown.setdefault(label, len(task.classes) + len(unknown))
        return index

    return read


def _separator(rows: Sequence[Example]) -> str:
    texts = [row.label for row in rows if isinstance(row.label, str)]
    return next((mark for mark in ";|," if any(mark in text for text in texts)), ";")


def _separator_for(task: Task, rows: Sequence[Example]) -> str:
    """Use the model's separator, unless this table has another one, which no class contains."""
    texts = [row.label for row in rows if isinstance(row.label, str)]
    for mark in (task.separator, ";", "|", ","):
        if any(mark in text for text in texts) and not any(mark in c for c in task.classes):
            return mark
    return task.separator


def _bits(label: Label) -> list[bool] | None:
    """Read a label as zeros and ones, one per class, if it can be read so."""
    items: Sequence[str] = label
    if isinstance(label, str):
        text = label.strip("[]() ")
        items = list(text) if re.fullmatch("[01]{3,}", text) else re.split(r"[\s,;|]+", text)
    values = [_BITS.get(item.casefold()) for item in items]
    return None if len(values) < 2 or None in values else list(map(bool, values))


def _multi_hot_width(rows: Sequence[Example]) -> int | None:
    """Return the number of classes, if the labels are rows of zeros and ones."""
    widths = Counter(len(_bits(row.label) or ()) for row in rows if row.label)
    width, n_rows = next(iter(widths.most_common(1)), (0, 0))
    return width if width and n_rows > 0.9 * widths.total() else None


def _as_class_lists(examples: Examples, task: Task) -> Sequence[Example]:
    """Turn rows of zeros and ones into the classes that they mark."""
    if not (width := _multi_hot_width(examples.rows)):
        return examples.rows
    if task.classes != tuple(map(str, range(width))):
        raise ProteinBertError(
            f"{examples.name} has rows of {width} zeros and ones, and nothing says which class "
            f"each stands for. List each record's classes by name: {first_few(task.classes)}"
        )
    rows = []
    for row in examples.rows:
        if len(bits := _bits(row.label) or ()) != width:
            raise ProteinBertError(
                f"{examples.name}, {row.place}: expected {width} zeros and ones, as in other rows"
            )
        rows.append(row._replace(label=tuple(itertools.compress(task.classes, bits))))
    return rows


def _split(row: Example, kind: str, per_residue: bool, separator: str) -> Sequence[str]:
    label = row.label
    if kind == "multilabel":
        items = label.split(separator) if isinstance(label, str) else label
        return [item.strip() for item in items if item.strip()]
    if not label or label == ("",):
        raise ProteinBertError("no label")
    if not per_residue:
        if not isinstance(label, str) and len(label) > 1:
            raise ProteinBertError(f"{len(label)} labels, where this task takes one per protein")
        return [label] if isinstance(label, str) else label
    labels = _residue_labels(label, kind, len(row.seq)) if isinstance(label, str) else label
    if len(labels) != len(row.seq):
        raise ProteinBertError(f"{len(row.seq)} residues, but {len(labels)} labels")
    if not all(labels):
        raise ProteinBertError(f"no label for residue {labels.index('') + 1}")
    return labels


def _residue_labels(label: str, kind: str, n_residues: int) -> list[str]:
    text = label.removeprefix("[").removesuffix("]").strip()
    labels = _BETWEEN_RESIDUES.split(text)
    if len(labels) == 1 and "," in text and (n_residues > 1 or kind != "numeric"):
        return text.split(",")
    if len(labels) == 1 and kind != "numeric" and n_residues > 1:
        return list(text)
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
    """Take the two commonest labels, in their commonest spellings. `encode` names any third."""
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
    elif negated := [
        key for key in keys if re.sub(r"^(non|not|no)[-_ ]?", "", key) in set(keys) - {key}
    ]:
        keys.sort(key=lambda key: key not in negated)  # non_toxic, then toxic
    elif not usual and len(keys) == 2:
        warn(f"the positive class is taken to be {spelling[keys[1]]!r}; --positive-label sets it")
    return tuple(spelling[key] for key in keys)


def _binary_reader(task: Task) -> Callable[[str], float]:
    keys = [_spelling_free(name) for name in task.classes]
    same = {"0": "false", "1": "true"} if keys == ["false", "true"] else {}
    if keys == ["0", "1"]:
        same = {"false": "0", "true": "1"}

    def read(label: str) -> float:
        key = _spelling_free(label)
        if (key := same.get(key, key)) not in keys:
            raise ProteinBertError(
                f"{label[:40]!r} is neither {task.classes[0]!r} nor {task.classes[1]!r}"
            )
        return keys.index(key)

    return read


def _number_reader(examples: Examples, task: Task) -> Callable[[str], float]:
    """A comma is a decimal mark only if the column has no point, and shows it beyond doubt."""
    between = _BETWEEN_RESIDUES.split if task.per_residue else lambda label: [label]
    texts = (row.label for row in examples.rows if isinstance(row.label, str))
    cells = [cell for text in texts for cell in between(text)]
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


def warn_of_overlap(trained_on: Iterable[str], scored: Dataset, name: str) -> None:
    """`trained_on` is the fingerprints of the training sequences."""
    seen, records = set(trained_on), zip(scored.ids, scored.seqs, strict=True)
    if shared := [key for key, seq in records if fingerprint(seq) in seen]:
        warn(
            f"{len(shared)} of the {len(scored)} {name} sequences are also in train, so the score "
            f"is too hopeful: {first_few(shared)}"
        )
