"""A Parquet table as tab-separated lines, so that it is read as any other table."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import ProteinBertError
from .entries import MAX_CELL, MAX_COLUMNS, MAX_LINE

_BATCH_BYTES, _MOST_ROWS = 64 << 20, 4096
_MOST_GROWTH = 100  # of a column that unpacks to more than a batch


def parquet_lines(sources: Iterable[Path | bytes]) -> Iterator[str]:
    """Yield the header, and then the rows of each file in turn."""
    names = None
    try:
        for source in sources:
            opened = source if isinstance(source, Path) else pa.BufferReader(source)
            with pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False) as file:
                if names is None:
                    yield _line(names := file.schema_arrow.names)
                elif names != file.schema_arrow.names:
                    raise ProteinBertError(f"its part {source!s} has other columns than the first")
                yield from map(_line, _rows(file))
    except (pa.ArrowException, OSError) as error:
        raise ProteinBertError(f"it is cut off, damaged, or not Parquet ({error})") from error


def _rows(file: Any) -> Iterator[tuple[str, ...]]:
    if file.metadata.num_columns > MAX_COLUMNS:
        raise ProteinBertError(f"it is past the limit of {MAX_COLUMNS} columns")
    for number in range(file.num_row_groups):
        n_rows = _rows_at_once(file.metadata.row_group(number))
        for batch in file.iter_batches(n_rows, [number], use_threads=False):
            yield from zip(*map(_texts, batch.columns), strict=True)


def _rows_at_once(group: Any) -> int:
    """Refuse a huge cell before it is unpacked, and take few rows where cells may be large."""
    size = 1
    for column in map(group.column, range(group.num_columns)):
        unpacked, packed = column.total_uncompressed_size, column.total_compressed_size
        if unpacked > _BATCH_BYTES and unpacked > _MOST_GROWTH * packed:
            raise ProteinBertError(
                f"its column {column.path_in_schema!r} unpacks to over {_MOST_GROWTH} times its "
                f"size. A cell's limit is {MAX_CELL} characters; if none is past it, write the "
                "file with smaller row groups"
            )
        # Any row can repeat a value of the column's dictionary, which could be all of it.
        size += unpacked if column.has_dictionary_page else unpacked // max(group.num_rows, 1)
    fewest = 1 if size > MAX_CELL * group.num_rows / 1000 else 64
    return min(max(_BATCH_BYTES // size, fewest), _MOST_ROWS)


def _texts(column: Any) -> list[str]:
    try:
        # Arrow writes a float32 with no more digits than it has, and 1.0 as 1.
        values = column.cast(pa.large_string()).to_pylist()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records or bytes
        values = map(_joined, column.to_pylist())
    return [" ".join(text.splitlines()) if text else "" for text in values]


def _joined(value: object) -> str:
    if isinstance(value, list):
        return ";".join(map(_joined, value))
    return "" if value is None else str(value)


def _line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, "excel-tab").writerow(cells)
    if line.tell() > MAX_LINE:
        raise ProteinBertError(f"a row is past the limit of {MAX_LINE} characters")
    return line.getvalue()
