"""What the two BERT demos share: their options, their padding, and every line that they print."""

import argparse
import hashlib
from collections.abc import Iterator

import numpy as np

from ..errors import ProteinBertError
from ..parity.activations import Values
from ..parity.model_trace import ModelTrace

TEXT = "jim henson was a puppeteer"
_LEAST_LENGTH = 12


def add_text(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--text", metavar="T", default=TEXT, help=f"default: {TEXT}")
    parser.add_argument("--second-text", metavar="T", help="the second of a pair, as segment 1")


def padded_inputs(
    ids: list[int], segments: list[int], most_positions: int, n_segments: int
) -> dict[str, Values]:
    """Pad a short text to 12 tokens, so that the mask is tested too."""
    if len(ids) > most_positions:
        raise ProteinBertError(
            f"the text has {len(ids)} tokens, and this model takes {most_positions}: shorten it"
        )
    if max(segments) >= n_segments:
        raise ProteinBertError("this model has only one segment: leave out --second-text")
    padding = [0] * (min(_LEAST_LENGTH, most_positions) - len(ids))
    rows = {"input_ids": ids, "input_mask": [1] * len(ids), "segment_ids": segments}
    return {name: np.array([row + padding], np.int64) for name, row in rows.items()}


def trace_lines(trace: ModelTrace) -> Iterator[str]:
    for name, key in trace.inputs.items():
        yield f"{name}: {' '.join(map(str, trace.arrays[key][0]))}"
    by_name = sorted(trace.steps, key=lambda step: step.name)
    weights = [array for step in by_name for array in trace.weights_of(step).values()]
    digest = hashlib.sha256()
    for array in weights:
        digest.update(np.ascontiguousarray(array, "<f4").data)
    yield (
        f"weights: sha256_{digest.hexdigest()[:16]}, {len(weights)} variables, "
        f"{sum(array.size for array in weights)} parameters"
    )
    for name, key in trace.outputs.items():
        output = trace.arrays[key]
        # Few digits, so that rounding error seldom changes one, and never -0.000.
        first = " ".join(f"{round(float(value), 3) + 0.0:.3f}" for value in output.flat[:5])
        yield f"{name} {output.shape}: {first} ..."
