"""Takes sequences and labels from lists, arrays, tensors, Series and DataFrames alike.

Rows are always taken in order, whatever index they have. pandas itself is never imported.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import ProteinBertError
from ..spec.tokens import as_sequence_list
from .entries import VARIANT_COLUMNS, Entry, Label, Layout, ReadOptions, TableForm
from .tables import find_columns, split_mark
from .variants import as_proteins, listed_entries

Sequences = Iterable[str] | Any  # or a DataFrame


def is_frame(data: object) -> bool:
    return hasattr(data, "columns")


def sequences_in(data: Sequences, seq_column: str | None = None) -> list[str]:
    return as_sequence_list(_sequence_column(data, seq_column))


def variants_in(data: Any) -> list[str]:
    if isinstance(data, str):
        return [data]
    column = None
    if is_frame(data) and len(names := _names(data)) > 1:
        column = next((name for name in names if name.casefold() in VARIANT_COLUMNS), "variant")
    return sequences_in(data, column)


def frame_entries(frame: Any, options: ReadOptions) -> Iterator[Entry]:
    at = find_columns(_names(frame), options._replace(id_from="number"))

    def texts(index: int | None) -> list[str]:
        cells = [""] * len(frame) if index is None else _column(frame, index)
        return [str(as_label(cell)) for cell in cells]

    assert at.label is not None
    entries = pair_entries(_column(frame, at.sequence), _column(frame, at.label), ReadOptions())
    others = map(texts, (at.id, at.split, at.validation, at.group))
    for entry, name, split, validation, group in zip(entries, *others, strict=True):
        split = split_mark(split, validation)
        yield entry._replace(id=name or entry.id, layout=at, split=split, group=group)


def proteins_in(data: Sequences, seq_column: str | None, remembered: TableForm) -> list[str]:
    """Take sequences, or variants of the wild type that a model remembers."""
    layout = _layout(data, seq_column, remembered) if is_frame(data) else None
    texts = (
        sequences_in(_column(data, layout.sequence)) if layout else sequences_in(data, seq_column)
    )
    entries = (entry._replace(layout=layout) for entry in listed_entries(texts))
    options = ReadOptions(remembered=remembered)
    return [entry.text for entry in as_proteins("the input", entries, options, False)]


def pair_entries(seqs: Sequences, labels: Any, options: ReadOptions) -> Iterator[Entry]:
    texts = _sequence_column(seqs, options.sequence)
    texts = as_sequence_list(["" if _is_missing(text) else text for text in _listed(texts)])
    if is_frame(labels) and options.label is not None:
        names = [*_names(labels), "sequence"]
        labels = _column(labels, find_columns(names, options._replace(sequence=None)).label or 0)
    elif options.label is not None:
        raise ProteinBertError("label_column applies to a table or a DataFrame, not to a list")
    values = _listed(labels.to_numpy() if is_frame(labels) else labels)
    if not texts or len(texts) != len(values):
        raise ProteinBertError(f"there are {len(texts)} sequences and {len(values)} labels")
    for index, (text, value) in enumerate(zip(texts, values, strict=True)):
        yield Entry(f"item {index}", text, f"item {index}", label=as_label(value))


def as_label(value: Any) -> Label:
    """Write a value so that equal values are equal labels: 1, 1.0 and tensor(1) are all "1"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(str(as_label(item)) for item in value)
    if _is_missing(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _layout(frame: Any, seq_column: str | None, remembered: TableForm) -> Layout:
    names = _names(frame)
    if len(names) == 1 and seq_column is None:
        return Layout(names, 0)
    column = None if seq_column is None else str(seq_column)
    try:
        return find_columns(names, ReadOptions(column, id_from="number", remembered=remembered))
    except ProteinBertError as error:
        raise ProteinBertError(str(error).replace("--seq-column", "seq_column")) from None


def _sequence_column(data: Sequences, seq_column: str | None) -> Any:
    if is_frame(data):
        return _column(data, _layout(data, seq_column, TableForm()).sequence)
    if seq_column is not None:
        raise ProteinBertError("seq_column applies to a table or a DataFrame, not to a list")
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):
        return data[:, 0]
    return data


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise TypeError(f"expected a list, an array or a Series, not a {type(values).__name__}")
    return list(values)


def _names(frame: Any) -> list[str]:
    return [str(name) for name in frame.columns]


def _column(frame: Any, index: int) -> list[Any]:
    return list(frame[frame.columns[index]])


def _is_missing(value: object) -> bool:
    """None, NaN and pandas's NA all mean an empty cell."""
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or bool(is_nan) or type(value).__name__ in ("NAType", "NaTType")
