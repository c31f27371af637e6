"""Sequences with their labels, still as text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import ProteinBertError
from ..files.paths import PathLike
from ..sequences.cleaning import clean_all
from ..sequences.entries import Columns
from ..sequences.records import Skipped, open_records
from ..spec.tokens import SeqLen

# A table, or (sequences, labels).
Source = PathLike | tuple[Iterable[str], Iterable[Any]]


class Example(NamedTuple):
    id: str
    place: str
    seq: str
    label: str


@dataclass(frozen=True)
class Examples:
    name: str  # for messages
    rows: Sequence[Example]
    skipped: Sequence[Skipped] = field(default=())

    def subset(self, indices: Iterable[int]) -> "Examples":
        return Examples(self.name, [self.rows[index] for index in indices])


def read_examples(
    source: Source,
    *,
    columns: Columns | None = None,
    seq_len: SeqLen = "auto",
    skip_invalid: bool = False,
) -> Examples:
    if isinstance(source, tuple):
        return _from_lists(*source, seq_len)
    wanted = (columns or Columns())._replace(labelled=True)
    with open_records(source, columns=wanted, seq_len=seq_len, skip_invalid=skip_invalid) as found:
        fields = zip(found.ids, found.sequences(), found.labels, strict=True)
        rows = [Example(name, place, seq, label) for name, seq, (place, label) in fields]
        return Examples(str(source), rows, found.skipped)


def _from_lists(seqs: Iterable[str], labels: Iterable[Any], seq_len: SeqLen) -> Examples:
    cleaned, texts = clean_all(seqs, seq_len), [_as_text(label) for label in labels]
    if not cleaned or len(cleaned) != len(texts):
        raise ProteinBertError(f"there are {len(cleaned)} sequences and {len(texts)} labels")
    rows = enumerate(zip(cleaned, texts, strict=True))
    return Examples("the list", [Example("", f"item {i}", seq, text) for i, (seq, text) in rows])


def _as_text(label: Any) -> str:
    if isinstance(label, Iterable) and not isinstance(label, str):
        return ";".join(map(str, label))
    return "" if label is None or label != label else str(label)  # NaN is pandas's empty cell
