"""Tells a ProteinBERT layer's own error from what it inherits, and names its fault."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..errors import ProteinBertError
from ..spec.architecture import Layer, ModelConfig, weighted_layers
from ..weights.arrays import Weights, array_digest
from . import faults
from .array_files import Arrays, digests
from .replay import Values, Variant, replay
from .tolerance import difference
from .verdict import Finding, Verdict


def diagnose(
    verdict: Verdict, reference: Arrays, candidate: Arrays, find_weights: Callable[[], Weights]
) -> None:
    """Add findings to the verdict on two traces, or a note on why there can be none."""
    failure = verdict.first_failure
    if failure is None or failure.stage == "inputs":
        return
    verdict.findings += _misplaced_weights(reference, candidate)
    if digests(reference) != digests(candidate):
        if not verdict.findings:
            origins = " and ".join(str(t.get("weights_origin")) for t in (reference, candidate))
            verdict.notes.append(f"no known fault fits: these are different weights ({origins})")
        return
    if any(row.problem and not row.difference for row in verdict.rows):
        verdict.notes.append("no diagnosis: the traces do not hold the same arrays")
        return
    try:
        weights = find_weights().named()
        for name, digest in digests(reference).items():
            if name not in weights or array_digest(weights[name]) != digest:
                raise ProteinBertError(f"{name} is not the one in the traces")
    except ProteinBertError as error:
        verdict.notes.append(f"no diagnosis: pass the traces' weights as --weights ({error})")
        return
    with np.errstate(all="ignore"):
        _replay_layers(verdict, {"reference": reference, "candidate": candidate}, weights)


def _misplaced_weights(reference: Arrays, candidate: Arrays) -> Iterator[Finding]:
    expected, found = digests(reference), digests(candidate)
    owners = {digest: name for name, digest in expected.items()}
    checksums = [digests(trace, "weight_checksums") for trace in (reference, candidate)]
    for name in expected:
        layer, _, variable = name.partition("/")
        if found.get(name) in (None, expected[name]):
            continue
        if found[name] in owners:
            detail = f"its {variable} is the reference's {owners[found[name]]}"
            yield Finding(layer, "candidate", faults.OUT_OF_ORDER, detail)
        elif checksums[0][name] == checksums[1][name]:
            fault = faults.SWAPPED_AXES if variable.startswith("W") else faults.TRANSPOSED
            detail = f"its {variable} has the reference's values in another layout"
            yield Finding(layer, "candidate", fault, detail)


def _replay_layers(verdict: Verdict, traces: dict[str, Arrays], weights: dict[str, Values]) -> None:
    config = ModelConfig(**json.loads(str(traces["reference"]["config"])))
    layers = [layer for layer in weighted_layers(config) if layer.name in traces["reference"]]
    if len(layers) < len(weighted_layers(config)):
        verdict.notes.append("no diagnosis: the traces lack some layers")
        return
    # The protein on which the first divergence is worst shows the fault best.
    name = str(verdict.first_divergence)
    pairs = zip(*(trace[name] for trace in traces.values()), strict=True)
    index = int(np.argmax([_error(*pair) for pair in pairs]))
    worst_id = traces["reference"]["ids"][index]
    verdict.notes.append(f"new errors and causes are for the worst record, {worst_id}")
    records = {side: _one_record(trace, index, layers) for side, trace in traces.items()}
    limit = faults.OWN_ERROR_SHARE * verdict.tolerance.relative_l2
    for layer in layers:
        own = faults.arrays_of(layer.name, weights)
        for side, record in records.items():
            again = partial(replay, layer, record, own, config.dilation)
            right = again(Variant())
            if not np.isfinite(right).all():
                continue  # it was given NaN
            error = _error(right, record[layer.name])
            verdict.new_errors.setdefault(side, {})[layer.name] = error
            has_room = len(verdict.findings) < faults.MOST_EXPLAINED or layer.name == name
            if not error <= limit and has_room:
                known = faults.known_faults(layer, weights, config.dilation)
                fault, detail = faults.explain(known, again, record[layer.name])
                if fault is None and layer.kind == "norm":
                    # A trace holds no sums, so a norm's replay covers the one before it.
                    detail += ", with that of the sum that feeds it"
                verdict.findings.append(Finding(layer.name, side, fault, detail))
    if not verdict.findings:
        verdict.notes.append(
            "no known fault fits: no layer is wrong by itself, so rounding adds up"
        )


def _one_record(trace: Arrays, index: int, layers: list[Layer]) -> dict[str, Values]:
    seq_len = int(trace["seq_len"][index])
    record = {"tokens": trace["tokens"][index, :seq_len]}
    for layer in layers:
        output = trace[layer.name][index].astype(np.float64)
        record[layer.name] = output[:seq_len] if layer.per_residue else output
    return record


def _error(expected: Values, found: Values) -> float:
    return difference(expected, found).relative_l2
