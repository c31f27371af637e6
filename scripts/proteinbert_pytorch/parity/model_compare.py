"""Compares the traces of any two models: inputs, then weights, then layers, then outputs."""

import fnmatch
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import ProteinBertError, first_few, warn
from .activations import Values
from .layouts import Aligner, channel_moves, closest
from .model_diagnosis import diagnose_models
from .model_trace import ModelTrace, Step
from .name_map import MapSource, read_map
from .operations import NEUTRAL_VALUES
from .pairing import Pairing, names_in, pair_traces
from .rows import array_row
from .tolerance import TOLERANCES, Tolerance
from .verdict import Row, Verdict

_COPIED = Tolerance(1e-6, 1e-6)  # inputs and weights are not computed, so they are held to this
_UNPAIRED = "only the {side} has it: pair it or leave it out with --map"


def compare_models(
    reference: ModelTrace,
    candidate: ModelTrace,
    precision: str,
    tolerance: Tolerance | None,
    only: Sequence[str],
    map_source: MapSource | None,
) -> Verdict:
    """Pair two traces, compare every pair element by element, and explain a failure."""
    verdict = Verdict(precision, tolerance or TOLERANCES[precision], [])
    copied = _COPIED if precision == "fp32" and tolerance is None else verdict.tolerance
    aligner = Aligner(reference, candidate, verdict.tolerance)
    name_map = read_map(map_source, names_in(reference), names_in(candidate))
    pairing = pair_traces(aligner, name_map)
    _list_pairs(verdict, aligner, pairing, name_map.left_out)

    for name, other in pairing.inputs.items():
        keys = reference.inputs[name], candidate.inputs[other]
        verdict.rows.append(
            _copy_row("inputs", name, reference.arrays[keys[0]], aligner.aligned(*keys), copied)
        )
    verdict.rows += _unpaired_rows("inputs", verdict, reference.inputs, candidate.inputs)
    verdict.rows += _weight_rows(verdict, aligner, pairing, copied)
    verdict.rows += _layer_rows(verdict, aligner, pairing)
    verdict.rows += _output_rows(verdict, aligner, pairing)
    verdict.rows += _unpaired_rows("outputs", verdict, reference.outputs, candidate.outputs)

    if only:
        _narrow(verdict, only)
    else:
        _require_enough(verdict, reference, pairing)
    for row in verdict.rows:
        if row.stage == "outputs" and row.difference:
            verdict.notes.append(f"the MSE of {row.name} is {row.difference.mse:.4e}")
    if not verdict.passed:
        with np.errstate(all="ignore"):
            diagnose_models(verdict, aligner, pairing)
    return verdict


def _list_pairs(verdict: Verdict, aligner: Aligner, pairing: Pairing, left_out: list[str]) -> None:
    steps = {ours.name: theirs.name for ours, theirs in pairing.steps.items()}
    pairs = pairing.inputs | steps | pairing.outputs
    verdict.pairs = {name: pairs[name] for name in names_in(aligner.reference) if name in pairs}
    for side, trace, paired in (
        ("reference", aligner.reference, set(pairs)),
        ("candidate", aligner.candidate, set(pairs.values())),
    ):
        idle = [s for s in trace.steps if s.changes_nothing and not s.is_weighted]
        covered = [step for step in trace.steps if step in pairing.covered]
        known = {*paired, *left_out, *(step.name for step in [*idle, *covered])}
        verdict.unpaired[side] = [name for name in names_in(trace) if name not in known]
    verdict.layer_of = {s.name: s.part_of for s in aligner.reference.steps if s.part_of}
    if left_out:
        verdict.notes.append(f"the map leaves out {', '.join(left_out)}")


def _copy_row(stage: str, name: str, expected: Values, found: Values, tolerance: Tolerance) -> Row:
    if np.array_equal(expected, found):
        return Row(stage, name)
    return array_row(stage, name, expected, found, tolerance)


def _unpaired_rows(
    stage: str, verdict: Verdict, ours: dict[str, str], theirs: dict[str, str]
) -> Iterator[Row]:
    for side, names in (("reference", ours), ("candidate", theirs)):
        for name in names:
            if name in verdict.unpaired[side]:
                yield Row(stage, name, _UNPAIRED.format(side=side))


def _weight_rows(
    verdict: Verdict, aligner: Aligner, pairing: Pairing, tolerance: Tolerance
) -> Iterator[Row]:
    unchecked, reordered = [], []
    for ours in aligner.reference.steps:
        theirs = pairing.steps.get(ours)
        if theirs is None or not (ours.weights or theirs.weights):
            continue
        if not _have_one_layout(aligner, ours, theirs):
            unchecked.append(ours.name)
            continue
        expected = aligner.reference.weights_of(ours)
        found, order = aligner.aligned_weights(ours, theirs)
        if order is not None:
            reordered.append(ours.name)
        for role in (found.keys() - expected.keys()) & NEUTRAL_VALUES.keys():
            expected[role] = np.full_like(found[role], NEUTRAL_VALUES[role])
        for role in {**expected, **found}:
            name = f"{ours.name}/{role}"
            verdict.layer_of[name] = ours.name
            if role in expected and role in found:
                yield _copy_row("weights", name, expected[role], found[role], tolerance)
            else:
                yield array_row("weights", name, expected.get(role), found.get(role), tolerance)
    if reordered:
        verdict.notes.append(
            f"the candidate holds the features of {first_few(reordered)} in another order, "
            "as it must after a flatten with channels first"
        )
    if unchecked:
        verdict.notes.append(
            f"the sides lay out the weights of {first_few(unchecked)} in ways of their own, "
            "so those were checked by their outputs only"
        )


def _have_one_layout(aligner: Aligner, ours: Step, theirs: Step) -> bool:
    if "other" in (ours.kind, theirs.kind):
        is_alike = aligner.reference.framework == aligner.candidate.framework
        return is_alike and ours.weights.keys() == theirs.weights.keys()
    return ours.kind == theirs.kind or {ours.kind, theirs.kind} == {"dense", "conv"}


def _layer_rows(verdict: Verdict, aligner: Aligner, pairing: Pairing) -> Iterator[Row]:
    def lacks_partner(step: Step, side: str) -> bool:
        return step.is_weighted and step.name in verdict.unpaired[side]

    position = {step: index for index, step in enumerate(aligner.candidate.steps)}
    extra = [step for step in aligner.candidate.steps if lacks_partner(step, "candidate")]
    for ours in aligner.reference.steps:
        if lacks_partner(ours, "reference"):
            yield Row("layers", ours.name, _UNPAIRED.format(side="reference"))
        if (theirs := pairing.steps.get(ours)) is None:
            continue
        while extra and position[extra[0]] < position.get(theirs, 0):
            yield Row("layers", extra.pop(0).name, _UNPAIRED.format(side="candidate"))
        keys = _main_outputs(aligner, ours, theirs)
        expected, found = aligner.reference.arrays[keys[0]], aligner.aligned(*keys)
        yield array_row("layers", ours.name, expected, found, verdict.tolerance)
    yield from (Row("layers", step.name, _UNPAIRED.format(side="candidate")) for step in extra)


def _main_outputs(aligner: Aligner, ours: Step, theirs: Step) -> tuple[str, str]:
    """A recurrent layer may return its sequence on one side, and its last state on the other."""
    options = [(ours.outputs[0], key) for key in theirs.outputs]
    options += [(key, theirs.outputs[0]) for key in ours.outputs[1:]]
    expected, found = aligner.reference.arrays, aligner.candidate.arrays
    fitting = [(a, b) for a, b in options if expected[a].size == found[b].size] or options
    return next((keys for keys in fitting if aligner.agree(*keys)), fitting[0])


def _output_rows(verdict: Verdict, aligner: Aligner, pairing: Pairing) -> Iterator[Row]:
    """Users see the outputs, so only the place of the channels may differ there."""
    reference, candidate = aligner.reference, aligner.candidate
    may_move = _has_channels_first(reference) != _has_channels_first(candidate)
    for name, key in reference.outputs.items():
        if name not in pairing.outputs:
            continue
        expected = reference.arrays[key]
        found = candidate.arrays[candidate.outputs[pairing.outputs[name]]]
        layouts = [found, *channel_moves(found)] if may_move else [found]
        if found.squeeze().shape == expected.squeeze().shape:
            layouts.append(found.reshape(expected.shape))
        best = closest(expected, found, iter(layouts))
        if best is not found:
            verdict.notes.append(
                f"the candidate's {pairing.outputs[name]} has other axes: {found.shape}"
            )
        yield array_row("outputs", name, expected, best, verdict.tolerance)


def _has_channels_first(trace: ModelTrace) -> bool:
    return any(step.settings.get("channel_axis", -1) != -1 for step in trace.steps)


def _narrow(verdict: Verdict, patterns: Sequence[str]) -> None:
    def matches(row: Row, pattern: str) -> bool:
        layer = verdict.layer_of.get(row.name, row.name)
        names = (row.name, layer, verdict.pairs.get(layer, layer))
        return row.stage != "inputs" and any(fnmatch.fnmatchcase(n, pattern) for n in names)

    for pattern in patterns:
        if not any(matches(row, pattern) for row in verdict.rows):
            raise ProteinBertError(f"--only {pattern!r} matches nothing that was compared")
    verdict.rows = [
        row
        for row in verdict.rows
        if row.stage == "inputs" or any(matches(row, pattern) for pattern in patterns)
    ]


def _require_enough(verdict: Verdict, reference: ModelTrace, pairing: Pairing) -> None:
    if not any(row.stage == "outputs" and (row.difference or row.problem) for row in verdict.rows):
        verdict.rows.append(Row("outputs", "files", "they have no output in common"))
    weighted = [step for step in reference.steps if step.is_weighted]
    if weighted and not any(step in pairing.steps for step in weighted):
        verdict.rows.append(Row("layers", "files", "no layer with weights is paired"))
    if not any(reference.arrays[key].any() for key in reference.inputs.values()):
        warn("the inputs are all zero, which hides many faults: trace with real or random ones")
