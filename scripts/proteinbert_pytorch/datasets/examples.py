"""Sequences with their labels, before a task has made targets of them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from ..errors import ProteinBertError, bullet_list, first_few, warn
from ..files.paths import PathLike
from ..sequences.entries import Label, ReadOptions, TableForm, warn_of_skipped
from ..sequences.in_memory import frame_entries, is_frame, pair_entries
from ..sequences.records import Skipped, checked_records, open_records
from ..spec.tokens import SeqLen

# A file's path, a list of paths with one class each, a pair (sequences, labels), or a DataFrame.
Source = PathLike | tuple[Iterable[str], Iterable[Any]] | Any


_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "validation", "val", "dev"), "valid"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


class Example(NamedTuple):
    id: str
    place: str
    seq: str
    label: Label
    split: str = ""  # as marked in the table
    group: str = ""


@dataclass(frozen=True)
class Examples:
    name: str  # for messages
    rows: Sequence[Example]
    skipped: Sequence[Skipped] = field(default=())
    form: TableForm = field(default_factory=TableForm)

    def subset(self, indices: Iterable[int]) -> "Examples":
        return Examples(self.name, [self.rows[index] for index in indices])


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def are_paths(source: object) -> TypeGuard[Sequence[PathLike]]:
    """Tell a list of files from a list of sequences, which is a mistake with its own message."""
    if not (isinstance(source, list | tuple) and all(map(is_path, source))):
        return False
    return any(not str(name).isalpha() or os.path.exists(name) for name in source)  # noqa: PTH110


def read_examples(
    source: Source,
    *,
    columns: ReadOptions | None = None,
    seq_len: SeqLen = "auto",
    skip_invalid: bool = False,
) -> Examples:
    options = (columns or ReadOptions())._replace(labelled=True)
    if are_paths(source):
        if len(paths := list(source)) > 1:
            return _one_class_per_file(paths, options, seq_len, skip_invalid)
        (source,) = paths
    if isinstance(source, str | os.PathLike):
        name = str(source)
        opened = open_records(source, columns=options, seq_len=seq_len, skip_invalid=skip_invalid)
    else:
        if is_frame(source):
            name, entries = "the DataFrame", frame_entries(source, options)
        else:
            name, entries = "the list", pair_entries(*_pair(source), options)
        opened = checked_records(name, entries, seq_len, skip_invalid, options)
    with opened as found:
        fields = zip(found.ids, found.sequences(), found.labels, found.marks, strict=True)
        rows = [
            Example(key, place, seq, label, *marks) for key, seq, (place, label), marks in fields
        ]
        form = TableForm(None, None, options.label, options.wild_type)
        if at := found.layout:
            form = TableForm(
                at.name(at.sequence), at.name(at.id), at.name(at.label), form.wild_type
            )
        if options.first_position is not None:
            form = form._replace(first_position=options.first_position)
        return Examples(name, rows, found.skipped, form._replace(split_column=options.split))


def read_for_scoring(
    source: Source, train: Source | None, options: ReadOptions, seq_len: SeqLen, skip_invalid: bool
) -> tuple[Examples, Examples | None]:
    """Read the examples to score, and any that baselines are to be fitted on."""
    examples = read_examples(source, columns=options, seq_len=seq_len, skip_invalid=skip_invalid)
    if train is None:
        return examples, None
    trained_on = read_examples(train, columns=options, skip_invalid=skip_invalid)
    rows = [row for row in trained_on.rows if _SPLITS.get(row.split.casefold()) != "test"]
    return examples, replace(trained_on, rows=rows)


def by_split(examples: Examples, is_named: bool, skip_invalid: bool) -> dict[str, Examples]:
    """Divide rows as they are marked. The result is empty if the table marks no split."""
    marks = [_SPLITS.get(row.split.casefold()) for row in examples.rows]
    if not any(marks):
        found = list(dict.fromkeys(row.split for row in examples.rows if row.split))
        if is_named or found:
            problem = f"the split column of {examples.name} does not say train, valid or test"
            if is_named:
                raise ProteinBertError(f"{problem}, but: {first_few(found) or 'nothing'}")
            warn(f"{problem}, so it is ignored: {first_few(found)}")
        return {}
    rows = list(zip(examples.rows, marks, strict=True))
    invalid = [
        Skipped(row.id, row.place, f"its split is {row.split[:40]!r}, not train, valid or test")
        for row, mark in rows
        if not mark
    ]
    if invalid and not skip_invalid:
        raise ProteinBertError(
            f"{examples.name} marks a split, but not in every row:\n"
            f"{bullet_list([str(record) for record in invalid])}\n"
            "Correct them, or pass --skip-invalid, or --split-column none"
        )
    warn_of_skipped(examples.name, invalid)
    parts: dict[str, Examples] = {
        name: replace(examples, rows=[row for row, mark in rows if mark == name], skipped=[])
        for name in ("train", "valid", "test")
        if name in marks
    }
    first = next(iter(parts))
    parts[first] = replace(parts[first], skipped=[*examples.skipped, *invalid])
    return parts


def only(parts: Mapping[str, Examples], name: str) -> Examples:
    """Keep one split's rows, and list the others as skipped."""
    others = [
        Skipped(row.id, row.place, f"it is marked {mark}, not {name}")
        for mark, part in parts.items()
        for row in (part.rows if mark != name else ())
    ]
    if others:
        warn(
            f"{parts[name].name}: only the {len(parts[name].rows)} rows marked {name} are taken as "
            f"{name} data, and {len(others)} are left out. --split-column none takes them all"
        )
    invalid = [record for part in parts.values() for record in part.skipped]
    return replace(parts[name], skipped=[*invalid, *others])


def _one_class_per_file(
    paths: Sequence[PathLike], options: ReadOptions, seq_len: SeqLen, skip_invalid: bool
) -> Examples:
    if options.label or options.group or options.split not in (None, "none"):
        raise ProteinBertError(
            "with several files, each is one class: leave out the label and split columns"
        )
    names = [Path(re.sub(r"\.(gz|bz2|xz)$", "", str(path))).stem for path in paths]
    if len(set(names)) < len(names):
        raise ProteinBertError(
            f"each file is a class named after it, and names repeat: {first_few(names)}"
        )
    rows, skipped = [], []
    unlabelled = options._replace(labelled=False)
    for path, label in zip(paths, names, strict=True):
        with open_records(
            path, columns=unlabelled, seq_len=seq_len, skip_invalid=skip_invalid
        ) as found:
            if found.layout and len(found.layout.names) > 1:
                warn(f"every row of {path} gets the class {label!r}, whatever its columns say")
            pairs = zip(found.ids, found.sequences(), strict=True)
            rows += [Example(name, str(path), seq, label) for name, seq in pairs]
            skipped += [
                record._replace(place=f"{path}, {record.place}") for record in found.skipped
            ]
    return Examples(", ".join(map(str, paths)), rows, skipped)


def _pair(source: Any) -> tuple[Any, Any]:
    is_two = isinstance(source, tuple | list) and len(source) == 2
    if not is_two or isinstance(source[0], str):
        raise ProteinBertError(
            "labelled data must be a table's path, a DataFrame, or a pair (sequences, labels), "
            f"not this {type(source).__name__}"
        )
    if isinstance(source, list) and all(isinstance(row, tuple) and len(row) == 2 for row in source):
        raise ProteinBertError("pass a pair (sequences, labels), not a list of rows")
    return source[0], source[1]
