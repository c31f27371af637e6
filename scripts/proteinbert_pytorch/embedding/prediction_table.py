"""A model's predictions as the rows of a table."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..sequences.records import Records
from ..spec.tasks import THRESHOLD, Task


def prediction_columns(task: Task) -> list[str]:
    return ["prediction", *(f"probability_{name}" for name in task.classes)]


def prediction_header(task: Task) -> list[str]:
    place = ["id", "position", "residue"] if task.per_residue else ["id"]
    return [*place, *prediction_columns(task), "seq_len"]


def prediction_rows(
    task: Task,
    records: Records,
    seq_lens: Iterable[int],
    outputs: Iterable[NDArray[Any]],
    threshold: float = THRESHOLD,
) -> Iterator[list[object]]:
    for name, seq, seq_len, output in zip(
        records.ids, records.sequences(), seq_lens, outputs, strict=True
    ):
        if not task.per_residue:
            yield [name, *prediction_cells(task, output, threshold), seq_len]
            continue
        for position, (residue, values) in enumerate(zip(seq, output, strict=True), start=1):
            yield [name, position, residue, *prediction_cells(task, values, threshold), seq_len]


def prediction_cells(
    task: Task, output: NDArray[Any], threshold: float = THRESHOLD
) -> list[object]:
    if task.kind == "numeric":
        return [output[0]]
    if task.kind == "binary":
        return [task.classes[int(output[0] >= threshold)], np.float32(1) - output[0], output[0]]
    if task.kind == "multilabel":
        chosen = (task.classes[index] for index in np.flatnonzero(output >= threshold))
        return [task.separator.join(chosen), *output]
    return [task.classes[output.argmax()], *output]


def with_users_columns(
    task: Task, records: Records, rows: Iterator[list[object]]
) -> tuple[list[str], Iterator[list[object]]]:
    """Put the user's own cells in place of each id. A skipped row stays, with no prediction."""
    assert records.layout
    names, added = records.layout.names, prediction_header(task)[1:]
    while set(added) & set(names):
        added = [f"proteinbert_{name}" for name in added]

    def joined() -> Iterator[list[object]]:
        lengths = iter(records.lengths)
        for cells, is_valid in records.rows:
            own, surplus = cells[: len(names)], filter(None, cells[len(names) :])
            if not is_valid:
                yield [*own, *[""] * len(added), *surplus]
                continue
            for row in itertools.islice(rows, next(lengths) if task.per_residue else 1):
                yield [*own, *row[1:]]

    return [*names, *added], joined()
