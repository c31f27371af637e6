"""Writes an ONNX file, which gets its name only if ONNX Runtime gives this port's answers."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from ..convert_weights import build_model
from ..embedding.embedder import Embedder
from ..embedding.predictor import Predictor
from ..files.outputs import atomic_output
from ..sequences.variants import STANDARD_RESIDUES
from ..spec.tokens import MAX_SEQ_LEN, most_residues, tokenize_seqs
from ..weights.arrays import Weights
from ..weights.onnx_graph import build_onnx
from .tolerance import FP32, difference


class Trial(NamedTuple):
    batch_size: int
    seq_len: int
    expected: NDArray[Any]
    found: NDArray[Any]


class OnnxMismatchError(Exception):
    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report


def write_onnx(weights: Weights, target: Path) -> dict[str, Any]:
    """Return what was checked, and the errors."""
    model = build_onnx(weights)
    onnx.checker.check_model(model)
    with atomic_output(target) as partial:
        partial.write_bytes(model.SerializeToString())
        trials = list(_trials(weights, partial))
        # All together, since one prediction that is near zero has no useful relative error.
        gap = difference(
            np.vstack([t.expected for t in trials]), np.vstack([t.found for t in trials])
        )
        report = {
            "passed": gap.within(FP32),
            "checked": [{"batch_size": t.batch_size, "seq_len": t.seq_len} for t in trials],
            "largest_error": _rounded(gap.largest_error),
            "relative_l2": _rounded(gap.relative_l2),
        }
        if not report["passed"]:
            raise OnnxMismatchError(report)
    return report


def _trials(weights: Weights, path: Path) -> Iterator[Trial]:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    model, first = build_model(weights), weights.first_seq_len
    for batch_size, seq_len in (1, first), (8, first), (3, min(2 * first, MAX_SEQ_LEN)):
        seqs = _proteins(batch_size, seq_len)
        runner = (Predictor if weights.head else Embedder)(model, seq_len=seq_len)
        found = session.run(None, {"tokens": tokenize_seqs(seqs, seq_len).astype(np.int64)})[0]
        if runner.per_residue:
            found = [rows[1 : len(seq) + 1] for rows, seq in zip(found, seqs, strict=True)]
        sides = [np.vstack(list(runner.stream(seqs))), np.vstack(list(found))]
        if weights.head and weights.head.task.kind in ("binary", "multilabel"):
            sides = [np.hstack([1 - side, side]) for side in sides]  # both classes' probabilities
        yield Trial(batch_size, seq_len, *sides)


def _rounded(error: float) -> float | None:
    return float(f"{error:.2g}") if np.isfinite(error) else None


def _proteins(count: int, seq_len: int) -> list[str]:
    """Draw proteins of evenly spread lengths, the last of which needs no padding."""
    draw, longest = random.Random(count), most_residues(seq_len)
    lengths = (max(longest * number // count, 1) for number in range(1, count + 1))
    return ["".join(draw.choices(STANDARD_RESIDUES, k=length)) for length in lengths]
