"""Compares two results: inputs, then weights, then layers, then outputs."""

import fnmatch
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import ProteinBertError, warn
from ..files.formats import TRACE, VERSIONS, ZIP_MAGIC, read_head
from ..files.paths import PathLike, input_path, table_path
from ..weights.arrays import SEEDED_ORIGIN, Weights
from ..weights.seeded import SEEDED
from ..weights.tensorflow_files import read_official
from .array_files import Arrays, digests, has_order, holds_arrays, read_arrays
from .diagnosis import diagnose
from .logs import compare_logs
from .model_compare import compare_models
from .model_trace import is_model_trace, trace_from_arrays
from .name_map import MapSource, read_map
from .rows import array_row, is_number, missing
from .tolerance import TOLERANCES, Tolerance
from .verdict import Row, Verdict

_INPUTS = ("seq_len", "tokens", "ids", "sequences", "sequences_sha256", "offsets", "config")
_CHOICES = ("format", "layer", "pooling", "per_residue")
_WEIGHTS = ("weights_sha256", "baseline_sha256")
_BY_WEIGHT = ("weight_names", "weight_digests", "weight_checksums")
# These describe a file of ours, and may differ between equal results.
_DESCRIPTIONS = (
    *("format_version", "framework", "precision", "seq_len_rule", "skipped"),
    *("weights_origin", "baseline_origin"),
)


Comparable = PathLike | Mapping[str, ArrayLike] | ArrayLike


def compare(
    reference: Comparable,
    candidate: Comparable,
    *,
    precision: str | None = None,
    tolerance: float | None = None,
    only: Sequence[str] = (),
    weights: PathLike | None = None,
    map: MapSource | None = None,
) -> Verdict:
    """Say whether two results are equal and, for traces, name the layer and the cause if not.

    Args:
        reference: an npz or HDF5 file, a printed log, a dict of named arrays, or one array.
        candidate: the same for the other side.
        precision: fp32, bf16 or fp16, whose tolerance applies. The default is what the files
            record, or else fp32.
        tolerance: one number in its place, for the relative L2 error and for each element.
        only: patterns such as "*-block1". Only arrays with matching names are compared.
        weights: the weights of ProteinBERT traces, which the diagnosis needs. The default is the
            seeded or the installed ones.
        map: a YAML file or a dict that leads from the reference's names to the candidate's, for
            the layers or arrays that do not pair by themselves. None leaves a name out.

    Returns:
        A verdict, with `passed`, `first_divergence`, `cause` and one of `rows` per array.

    Example:
        >>> pb.compare({"x": [1.0, 2.0]}, {"x": [1.0, 2.1]}).first_divergence
        'x'
    """
    if precision is not None and precision not in TOLERANCES:
        raise ProteinBertError(f"precision must be fp32, bf16 or fp16, not {precision!r}")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise ProteinBertError(f"tolerance must be a number above 0, not {tolerance!r}")
    custom = Tolerance(tolerance, tolerance) if tolerance else None
    first, second = _opened(reference, "the reference"), _opened(candidate, "the candidate")
    if isinstance(first, Path) and isinstance(second, Path):
        if first.samefile(second):
            raise ProteinBertError(f"the reference and the candidate are one file, {first}")
        if not (holds_arrays(first) or holds_arrays(second)):
            if only or weights or map is not None:
                raise ProteinBertError(
                    "--only, --weights and --map apply to arrays, and these are logs"
                )
            precision = precision or "fp32"
            return compare_logs(first, second, precision, custom or TOLERANCES[precision])
    expected, found = _arrays(first), _arrays(second)
    precision = precision or recorded_precision(expected, found)
    patterns = [only] if isinstance(only, str) else only
    are_traces = is_trace(expected) and is_trace(found)
    if weights and not are_traces:
        raise ProteinBertError("--weights applies to two ProteinBERT traces only")
    if is_model_trace(expected) or is_model_trace(found):
        if not (is_model_trace(expected) and is_model_trace(found)):
            raise ProteinBertError(
                "only one side is a trace from trace_keras, trace_torch or the BERT demos: "
                "record the other in the same way"
            )
        traces = (
            trace_from_arrays(expected, "the reference"),
            trace_from_arrays(found, "the candidate"),
        )
        return compare_models(*traces, precision, custom, patterns, map)
    notes: list[str] = []
    if map is not None:
        if are_traces:
            raise ProteinBertError("--map does not apply to ProteinBERT traces: their names agree")
        expected, found, notes = _mapped(expected, found, map)
    is_ordered = [not isinstance(side, Path) or has_order(side) for side in (first, second)]
    if is_ordered == [False, True]:
        expected = {name: expected[name] for name in {**found, **expected} if name in expected}
    verdict = compare_arrays(expected, found, precision, custom, patterns)
    verdict.notes += notes
    if not any(is_ordered):
        _doubt_the_order(verdict)
    if are_traces:
        origin = str(expected.get("weights_origin"))
        diagnose(verdict, expected, found, lambda: _traced_weights(weights, origin))
    return verdict


def _mapped(expected: Arrays, found: Arrays, source: MapSource) -> tuple[Arrays, Arrays, list[str]]:
    """Give the candidate's arrays the reference's names, and drop what the map leaves out."""
    pairs, left_out = read_map(source, expected, found)
    new_names = {other: name for name, other in pairs.items()}
    kept = [name for name in found if name in new_names or name not in left_out]
    renamed = {new_names.get(name, name): found[name] for name in kept}
    if len(renamed) < len(kept):
        raise ProteinBertError("the map gives one of the candidate's arrays the name of another")
    notes = [f"the map leaves out {', '.join(left_out)}"] if left_out else []
    return {name: a for name, a in expected.items() if name not in left_out}, renamed, notes


def _doubt_the_order(verdict: Verdict) -> None:
    failed = [row for row in verdict.rows if row.problem]
    if len(failed) > 1 and failed[0].stage != "inputs":
        verdict.order_is_known = False
        warn(
            "neither file stores the order in which its arrays were made, so the first divergence "
            "is unknown: write them with h5py.File(..., track_order=True), or as npz"
        )


def _opened(side: Comparable, what: str) -> Path | Arrays:
    if isinstance(side, str | os.PathLike):
        if not ((path := table_path(side, what)).is_file() or path.is_dir()):
            raise ProteinBertError("compare reads files, not pipes: save each side first")
        return path
    named = side if isinstance(side, Mapping) else {"values": side}
    return {str(name): _as_array(values) for name, values in named.items()}


def _as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a tensor, on any device
        return np.asarray(values.detach().cpu().tolist())
    return np.asarray(values)


def _arrays(side: Path | Arrays) -> Arrays:
    if not isinstance(side, Path):
        return side
    if not holds_arrays(side):
        raise ProteinBertError(f"{side} is not npz, HDF5 or Parquet, as the other is")
    return read_arrays(side)


def _traced_weights(source: PathLike | None, origin: str) -> Weights:
    source = source or (SEEDED if origin == SEEDED_ORIGIN else None)
    if source and source != SEEDED:
        path = input_path(source, "the weights file")
        if read_head(path).startswith(ZIP_MAGIC):
            from ..weights.pt_file import read_checkpoint  # the one case that needs torch

            return read_checkpoint(path)
    return read_official(source)


def is_trace(arrays: Arrays) -> bool:
    return str(arrays.get("format")) == TRACE


def recorded_precision(*files: Arrays) -> str:
    """Return the coarsest precision that either file says it was made in."""
    named = {str(arrays.get("precision")) for arrays in files}
    return next((name for name in ("bf16", "fp16") if name in named), "fp32")


def compare_arrays(
    reference: Arrays,
    candidate: Arrays,
    precision: str = "fp32",
    tolerance: Tolerance | None = None,
    only: Sequence[str] = (),
) -> Verdict:
    """`only` narrows the layers and outputs to names that match one of its patterns."""
    verdict = Verdict(precision, tolerance or TOLERANCES[precision], [])
    ours = [str(arrays.get("format")) in VERSIONS for arrays in (reference, candidate)]
    set_aside = {*_INPUTS, *((*_CHOICES, *_WEIGHTS, *_BY_WEIGHT, *_DESCRIPTIONS) * any(ours))}

    def check(stage: str, names: Sequence[str], required: bool) -> None:
        for name in names:
            present = (name in reference) + (name in candidate)
            if present == 2 or (present and required):
                pair = reference.get(name), candidate.get(name)
                allowed = verdict.tolerance if stage in ("layers", "outputs") else None
                verdict.rows.append(array_row(stage, name, *pair, allowed))

    # Another program's file need not say what it is of, but what it does say must agree.
    check("inputs", [*_INPUTS, *_CHOICES * any(ours)], required=ours[0] == ours[1] and not only)
    if is_trace(reference) and is_trace(candidate):
        verdict.rows += _weight_rows(reference, candidate)
    check("weights", _WEIGHTS * any(ours), required=all(ours))
    if ours[0] != ours[1]:
        verdict.notes.append("one file is another program's, so only what both hold was checked")

    names = [name for name in {**reference, **candidate} if name not in set_aside]
    for pattern in only:
        if not fnmatch.filter(names, pattern):
            raise ProteinBertError(f"--only {pattern!r} matches no array in either file")
    names = [n for n in names if not only or any(fnmatch.fnmatchcase(n, p) for p in only)]
    if all(ours) and "baseline" in reference and "change" in names:
        names.remove("change")  # the difference of two arrays that are checked, and may be zero
    layers = [n for n in names if is_trace(reference) and not n.startswith("output-")]
    check("layers", layers, required=True)
    check("outputs", [name for name in names if name not in layers], required=True)
    in_common = [name for name in names if name in reference and name in candidate]
    if not any(reference[name].size and is_number(reference[name]) for name in in_common):
        verdict.rows.insert(0, Row("inputs", "files", "they have no array of numbers in common"))
    return verdict


def _weight_rows(reference: Arrays, candidate: Arrays) -> Iterator[Row]:
    expected, found = digests(reference), digests(candidate)
    for name in {**expected, **found}:
        if name not in expected or name not in found:
            yield Row("weights", name, missing(name in expected))
        else:
            yield Row("weights", name, None if expected[name] == found[name] else "values differ")
