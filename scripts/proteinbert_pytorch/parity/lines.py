"""Every line that a pair of scripts prints. Nothing here names a framework or a device."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..spec.architecture import PAD, ModelConfig, weighted_layers
from ..weights.arrays import Weights
from .array_files import Arrays


def weights_line(weights: Weights) -> str:
    return f"weights: sha256_{weights.sha256[:16]}, {weights.n_parameters} parameters"


def trace_lines(trace: Arrays) -> Iterator[str]:
    for name, seq_len, tokens in zip(trace["ids"], trace["seq_len"], trace["tokens"], strict=True):
        yield f"protein {name}: seq_len {seq_len}, tokens {' '.join(map(str, tokens[:8]))} ..."
    for layer in weighted_layers(ModelConfig(**json.loads(str(trace["config"])))):
        if (output := trace.get(layer.name)) is None:
            continue  # a fine-tuned file did not keep it
        summary = _summary(output.mean(dtype=float), output.std(dtype=float))
        yield f"{layer.name:30} {output.shape!s:16} {summary}"


def embedding_lines(ids: Sequence[str], summaries: Iterable[NDArray[Any]]) -> Iterator[str]:
    for name, (mean, deviation) in zip(ids, summaries, strict=True):
        yield f"protein {name}: {_summary(mean, deviation)}"


def attention_lines(arrays: Arrays) -> Iterator[str]:
    rows = zip(arrays["ids"], arrays["sequences"], arrays["tokens"], strict=True)
    for index, (name, seq, tokens) in enumerate(rows):
        yield f"protein {name}: {len(seq)} residues, seq_len {arrays['seq_len'][index]}"
        for block, heads in enumerate(arrays["attention"][index], start=1):
            on_residues = " ".join(
                _fixed(v) for v in heads[:, 1 : len(seq) + 1].sum(1, dtype=float)
            )
            on_padding = " ".join(_fixed(v) for v in heads[:, tokens == PAD].sum(1, dtype=float))
            yield f"  block {block}: on residues {on_residues}, on padding {on_padding}"
        if "change" in arrays:
            moved = np.abs(arrays["change"][index]).sum(axis=-1, dtype=float).mean() / 2
            yield f"  share of attention that moved from the baseline: {_fixed(moved)}"


def score_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    """What `evaluate` prints."""
    yield f"seq_len\trecords\t{scores['metric']}"
    for row in scores["by_length"]:
        score = "undefined" if row["score"] is None else _fixed(row["score"], 4)
        yield f"{row['seq_len']}\t{row['records']}\t{score}"


def confusion_lines(confusion: Mapping[str, Any]) -> Iterator[str]:
    yield "\t".join(["true \\ predicted", *confusion["columns"]])
    for name, counts in zip(confusion["rows"], confusion["counts"], strict=True):
        yield "\t".join([name, *map(str, counts)])


def _summary(mean: float, deviation: float) -> str:
    return f"mean {_fixed(mean):>6}  std {_fixed(deviation)}"


def _fixed(value: float, decimals: int = 3) -> str:
    """Few digits, so that rounding error seldom changes one, and never -0.000."""
    return f"{round(float(value), decimals) + 0.0:.{decimals}f}"
