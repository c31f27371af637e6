"""Embeddings as Parquet. The format is in references/embedding.md."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

METADATA_KEY = b"proteinbert"
_GROUP_BYTES = 8 << 20  # of values in a row group, which is what a writer or reader holds at once

Embedding = NDArray[np.float32]


def schema_of(width: int, per_residue: bool, metadata: Mapping[str, Any]) -> Any:
    vector = pa.list_(_required("element", pa.float32()), width)
    columns = [
        _required("id", pa.string()),
        _required("embedding", pa.list_(_required("element", vector)) if per_residue else vector),
        _required("seq_len", pa.int32()),
    ]
    return pa.schema(columns, {METADATA_KEY: json.dumps(metadata)})


def row_groups(
    schema: Any, ids: Sequence[str], seq_lens: Sequence[int], embeddings: Iterable[Embedding]
) -> Iterator[Any]:
    """Draw one embedding for each id, and no more."""
    held: list[Embedding] = []
    n_bytes = 0
    for end, embedding in zip(range(1, len(ids) + 1), embeddings, strict=False):
        held.append(embedding)
        n_bytes += embedding.nbytes
        if n_bytes >= _GROUP_BYTES or end == len(ids):
            rows = slice(end - len(held), end)
            column = _as_column(held, schema.field("embedding").type)
            yield pa.table([ids[rows], column, seq_lens[rows]], schema=schema)
            held, n_bytes = [], 0


def write_groups(path: Path, schema: Any, groups: Iterable[Any]) -> None:
    # Floats do not compress, and looking for repeats among them would take most of the time.
    how = {"compression": "none", "use_dictionary": False, "write_statistics": ["id"]}
    with pq.ParquetWriter(path, schema, write_batch_size=1 << 16, **how) as writer:
        for group in groups:
            writer.write_table(group)


def read_groups(paths: Iterable[Path]) -> Iterator[Any]:
    for path in paths:
        with pq.ParquetFile(path) as file:
            for number in range(file.num_row_groups):
                yield file.read_row_group(number, use_threads=False)


def read_metadata(path: Path) -> dict[str, Any]:
    """Return this bundle's record in a file, or nothing if it is another's or is damaged."""
    try:
        return dict(json.loads((pq.read_schema(path).metadata or {})[METADATA_KEY]))
    except (KeyError, ValueError, OSError):
        return {}


def embeddings_in(group: Any) -> Sequence[Embedding]:
    column = group["embedding"].combine_chunks()
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(len(column), -1)
    vectors = column.flatten()
    rows = vectors.flatten().to_numpy().reshape(len(vectors), -1)
    return np.split(rows, column.offsets.to_numpy()[1:-1])


def _required(name: str, kind: Any) -> Any:
    """A field that cannot be null is a quarter faster to write."""
    return pa.field(name, kind, nullable=False)


def _as_column(embeddings: list[Embedding], kind: Any) -> Any:
    values = pa.array(np.concatenate(embeddings, axis=None))
    if embeddings[0].ndim == 1:
        return pa.FixedSizeListArray.from_arrays(values, type=kind)
    vectors = pa.FixedSizeListArray.from_arrays(values, type=kind.value_type)
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, embeddings)]), vectors, type=kind)
