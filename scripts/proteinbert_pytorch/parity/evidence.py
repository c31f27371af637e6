"""Records what one side computes: a trace, its attention, or its embeddings."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..embedding.writers import Contents, write_embeddings
from ..errors import ProteinBertError
from ..files.formats import ATTENTION, TRACE, stamp
from ..sequences.records import Records
from ..spec.architecture import unusable_layers, weighted_layers
from ..spec.tokens import SeqLen, padded_length
from ..weights.arrays import Weights, array_digest
from .array_files import Arrays


class Side(Protocol):
    framework: str
    precision: str
    weights: Weights  # as read from the file

    def held_arrays(self) -> dict[str, NDArray[Any]]:
        """What the built model really holds, by Keras name and in Keras's layout."""

    def tokens(self, seq: str, seq_len: int) -> NDArray[Any]:
        """(seq_len,)."""

    def layer_outputs(self, seq: str, seq_len: int, names: list[str]) -> dict[str, NDArray[Any]]:
        """(width,) or (seq_len, width) for each name."""

    def heads(self, seq: str, seq_len: int) -> NDArray[Any]:
        """Attention weights: (blocks, heads, seq_len)."""

    def embed_all(
        self, seqs: Iterable[str], seq_len: SeqLen, per_residue: bool
    ) -> Iterator[NDArray[Any]]:
        """All hidden layers: (width,) or (residues, width) for each sequence."""


MAX_BYTES = 2 << 30  # these files are made in memory
NO_TOKEN = -1  # past a record's own seq_len


def record_trace(side: Side, records: Records, rule: SeqLen) -> Arrays:
    """Tokens, a digest of each weight, and the output of each layer that has weights."""
    config, held = side.weights.config, side.held_arrays()
    lost = unusable_layers(config, side.weights.absent)
    layers = [layer for layer in weighted_layers(config) if layer.name not in lost]
    names = [layer.name for layer in layers]
    seq_lens = _seq_lens(side, records, rule)
    _check_size(
        len(seq_lens) * sum(x.width * (max(seq_lens) if x.per_residue else 1) for x in layers)
    )
    outputs = list(_each(records, seq_lens, lambda seq, n: side.layer_outputs(seq, n, names)))
    return {
        **_heading(TRACE, side, records, seq_lens),
        "config": np.array(json.dumps(asdict(config))),
        "weight_names": np.array(list(held)),
        "weight_digests": np.array([array_digest(array) for array in held.values()]),
        "weight_checksums": np.array([_order_free_checksum(array) for array in held.values()]),
        **{name: _stack([found.pop(name) for found in outputs], axis=0) for name in names},
    }


def record_attention(
    side: Side, records: Records, rule: SeqLen, baseline: Side | None = None
) -> Arrays:
    """(proteins, blocks, heads, positions) and, against a baseline, the change."""
    config, seq_lens = side.weights.config, _seq_lens(side, records, rule)
    n_values = len(seq_lens) * config.n_blocks * config.n_heads * max(seq_lens)
    _check_size(n_values * (3 if baseline else 1))
    if baseline and baseline.weights.config != config:
        raise ProteinBertError("the baseline is a network of another size")
    for each in filter(None, (side, baseline)):
        if any("attention" in name for name in each.weights.absent):
            each.weights.check_whole("attention")
    arrays = _heading(ATTENTION, side, records, seq_lens)
    arrays["sequences"] = np.array(list(records.sequences()))
    arrays["attention"] = _stack(list(_each(records, seq_lens, side.heads)), axis=2)
    if baseline:
        arrays["baseline_sha256"] = np.array(baseline.weights.sha256)
        arrays["baseline_origin"] = np.array(baseline.weights.origin)
        arrays["baseline"] = _stack(list(_each(records, seq_lens, baseline.heads)), axis=2)
        arrays["change"] = arrays["attention"] - arrays["baseline"]
    return arrays


def save_embeddings(
    side: Side, records: Records, rule: SeqLen, per_residue: bool, target: Path
) -> list[NDArray[Any]]:
    """What `embed --layer all` writes. Returns a (mean, standard deviation) for each record."""
    summaries = []

    def embeddings() -> Iterator[NDArray[Any]]:
        for values in side.embed_all(records.sequences(), rule, per_residue):
            summaries.append(np.array([values.mean(dtype=float), values.std(dtype=float)]))
            yield values

    contents = Contents(records, side.weights, "all", per_residue, False, rule, side.precision)
    write_embeddings(target, contents, embeddings())
    return summaries


def _order_free_checksum(array: NDArray[Any]) -> str:
    """Equal for the same values in any layout, which gives a missed transpose away."""
    return f"{int(np.asarray(array, np.float32).view(np.uint32).sum(dtype=np.uint64)):x}"


def _seq_lens(side: Side, records: Records, rule: SeqLen) -> list[int]:
    return [padded_length(n, rule, side.weights.first_seq_len) for n in records.lengths]


def _check_size(n_values: int) -> None:
    if 4 * n_values > MAX_BYTES:
        raise ProteinBertError(
            f"the file would take {4 * n_values / 2**30:.1f} GiB, and the limit is "
            f"{MAX_BYTES >> 30}: give fewer proteins, and run very long ones apart"
        )


def _each(records: Records, seq_lens: list[int], run: Callable[[str, int], Any]) -> Iterator[Any]:
    return map(run, records.sequences(), seq_lens)


def _heading(kind: str, side: Side, records: Records, seq_lens: list[int]) -> Arrays:
    fields = {
        **stamp(kind),
        "framework": side.framework,
        "precision": side.precision,
        "weights_origin": side.weights.origin,
        "weights_sha256": side.weights.sha256,
        "skipped": records.skipped_as_json(),
        "ids": records.ids,
        "seq_len": seq_lens,
        "tokens": _stack(list(_each(records, seq_lens, side.tokens)), axis=0, fill=NO_TOKEN),
    }
    return {name: np.asarray(value) for name, value in fields.items()}


def _stack(rows: list[NDArray[Any]], axis: int, fill: int = 0) -> NDArray[Any]:
    """Each record keeps its own seq_len, so shorter ones are filled up along `axis`."""
    longest = max(row.shape[axis] for row in rows)
    widths = [
        [(0, longest - n if i == axis else 0) for i, n in enumerate(row.shape)] for row in rows
    ]
    return np.stack(
        [np.pad(*pair, constant_values=fill) for pair in zip(rows, widths, strict=True)]
    )
