"""Sequences with their labels, before a task has made targets of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import ProteinBertError
from ..files.paths import PathLike
from ..sequences.entries import Label, ReadOptions
from ..sequences.in_memory import frame_entries, is_frame, pair_entries
from ..sequences.records import Skipped, checked_records, open_records
from ..spec.tokens import SeqLen

# A table's path, a pair (sequences, labels), or a DataFrame.
Source = PathLike | tuple[Iterable[str], Iterable[Any]] | Any


class Example(NamedTuple):
    id: str
    place: str
    seq: str
    label: Label


@dataclass(frozen=True)
class Examples:
    name: str  # for messages
    rows: Sequence[Example]
    skipped: Sequence[Skipped] = field(default=())

    def subset(self, indices: Iterable[int]) -> "Examples":
        return Examples(self.name, [self.rows[index] for index in indices])


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def read_examples(
    source: Source,
    *,
    columns: ReadOptions | None = None,
    seq_len: SeqLen = "auto",
    skip_invalid: bool = False,
) -> Examples:
    options = (columns or ReadOptions())._replace(labelled=True)
    if isinstance(source, str | os.PathLike):
        name = str(source)
        opened = open_records(source, columns=options, seq_len=seq_len, skip_invalid=skip_invalid)
    else:
        if is_frame(source):
            name, entries = "the DataFrame", frame_entries(source, options)
        else:
            name, entries = "the list", pair_entries(*_pair(source), options)
        opened = checked_records(name, entries, seq_len, skip_invalid, labelled=True)
    with opened as found:
        fields = zip(found.ids, found.sequences(), found.labels, strict=True)
        rows = [Example(name, place, seq, label) for name, seq, (place, label) in fields]
        return Examples(name, rows, found.skipped)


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
