"""Finds the steps of any model that are wrong by themselves, and names their faults."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, product, takewhile
from typing import Any

import numpy as np

from . import faults
from .activations import ACTIVATIONS, Values, identify
from .layouts import Aligner
from .model_trace import ModelTrace, Step
from .operations import WEIGHTED_KINDS, Operation, Variant, compute
from .pairing import Pairing
from .tolerance import difference
from .verdict import Finding, Row, Verdict

_NO_OPERATION = Operation("activation", {"activation": "linear"}, {})


def diagnose_models(verdict: Verdict, aligner: Aligner, pairing: Pairing) -> None:
    """Add findings to a verdict that failed, or a note on why there are none."""
    _Diagnosis(verdict, aligner, pairing).run()


class _Diagnosis:
    def __init__(self, verdict: Verdict, aligner: Aligner, pairing: Pairing) -> None:
        self._verdict, self._aligner, self._pairing = verdict, aligner, pairing
        self._ours, self._theirs = aligner.reference, aligner.candidate
        self._limit = faults.OWN_ERROR_SHARE * verdict.tolerance.relative_l2
        self._failed = {row.name for row in verdict.rows if row.problem}
        self._failed |= {
            verdict.layer_of[r.name] for r in verdict.rows if r.problem and r.stage == "weights"
        }

    def run(self) -> None:
        verdict = self._verdict
        first = verdict.first_failure
        assert first is not None
        if first.stage == "inputs":
            return self._explain_input(first.name)
        compared = {row.name for row in verdict.rows}
        for ours in self._ours.steps:
            if ours in self._pairing.steps and ours.name in compared:
                verdict.findings += self._own_findings(ours, self._pairing.steps[ours])
        if not any(found.layer == verdict.first_divergence for found in verdict.findings):
            self._explain_rest(first)

    def _explain_input(self, name: str) -> None:
        if name in self._pairing.inputs:
            keys = self._ours.inputs[name], self._theirs.inputs[self._pairing.inputs[name]]
            if detail := self._rounding(*keys):
                self._verdict.findings.append(
                    Finding(name, "candidate", faults.REDUCED_PRECISION, detail)
                )
                return
        self._verdict.notes.append("no diagnosis: give both models the same inputs")

    def _rounding(self, expected_key: str, found_key: str) -> str | None:
        """Describe the rounding that turns the reference's array into the candidate's, if any."""
        expected, found = (
            self._ours.arrays[expected_key],
            self._aligner.aligned(expected_key, found_key),
        )
        known = (
            f for f in faults.faults_by_kind(_NO_OPERATION) if f.name == faults.REDUCED_PRECISION
        )
        fault, detail = faults.explain(known, partial(_replayed, _NO_OPERATION, expected), found)
        return detail if fault else None

    def _own_findings(self, ours: Step, theirs: Step) -> Iterator[Finding]:
        """Replay the reference's layer on each side's own input."""
        layer, findings = ours.part_of or ours.name, self._verdict.findings
        has_room = len(findings) < faults.MOST_EXPLAINED or layer == self._verdict.first_divergence
        if ours.kind == "dropout" and has_room:
            yield from self._active_dropout(self._ours, ours, layer)
            yield from self._active_dropout(self._theirs, theirs, layer)
        right = _operation(self._ours, ours)
        if right is None or not theirs.inputs:
            return
        for side, (operation, suspect, x, y) in self._replays(right, ours, theirs).items():
            again = partial(_replayed, operation, x)
            expected = again(Variant())
            if expected is None or not np.isfinite(expected).all() or not y.size:
                return  # it does not fit this input, or it was given NaN
            error = np.inf if expected.shape != y.shape else difference(expected, y).relative_l2
            self._verdict.new_errors.setdefault(side, {})[ours.name] = error
            if error <= self._limit or not has_room:
                continue
            known = chain(faults.faults_by_kind(operation, suspect), self._misplaced(ours))
            fault, detail = faults.explain(known, again, y)
            if fault is None and (rounded := faults.explain_by_rounding(ours.kind, expected, y)):
                fault, detail = rounded
            if fault is None and ours.name not in self._failed:
                continue
            if fault is None and theirs.kind != ours.kind and not self._inputs_agree(ours, theirs):
                continue  # the replay may have misread a layer of another kind
            is_reversed = faults.lies_in_original(fault, operation)
            if fault is None:
                detail += _other_settings(ours, theirs)
            yield Finding(layer, "reference" if is_reversed else side, fault, detail)

    def _replays(
        self, right: Operation, ours: Step, theirs: Step
    ) -> dict[str, tuple[Operation, Operation | None, Values, Values]]:
        """Give, for each side, the right operation, what it recorded, its input and its output."""
        x, y = _input_and_output(self._ours, ours)
        replays = {"reference": (right, _operation(self._ours, ours), x, y)}
        found_x, found_y = _input_and_output(self._theirs, theirs)
        suspect = _operation(self._theirs, theirs)
        if suspect is None:  # it records no axes, so go by the values
            axis = ours.settings.get("channel_axis", -1)
            found_x = np.moveaxis(self._aligner.aligned(ours.inputs[0], theirs.inputs[0]), axis, -1)
            found_y = np.moveaxis(
                self._aligner.aligned(ours.outputs[0], theirs.outputs[0]), axis, -1
            )
            return replays | {"candidate": (right, None, found_x, found_y)}
        if right.kind == suspect.kind == "activation":
            # Two can be alike on the reference's values, as relu and relu6 are below 6.
            if name := identify(x, y, suspect.settings["activation"]):
                right = right._replace(settings={"activation": name})
        weights, order = self._aligner.aligned_weights(ours, theirs)
        suspect = suspect._replace(weights=weights)
        if order is not None and found_x.shape[-1] == len(order):
            found_x = found_x[..., order]
            found_y = found_y if ours.kind == "dense" else found_y[..., order]
        if right.kind == suspect.kind == "conv" and x.ndim == found_x.ndim:
            # One side may pad in a step of its own.
            right, _ = _without_padding_step(right, x, found_x.shape)
            suspect, found_x = _without_padding_step(suspect, found_x, x.shape)
        return replays | {"candidate": (right, suspect, found_x, found_y)}

    def _misplaced(self, step: Step) -> Iterator[faults.Fault]:
        steps = [s for s in self._ours.steps if s is step or s.weights != step.weights]
        yield from faults.out_of_order(step.name, {s.name: self._ours.weights_of(s) for s in steps})

    def _inputs_agree(self, ours: Step, theirs: Step) -> bool:
        return all(any(self._aligner.agree(a, b) for b in theirs.inputs) for a in ours.inputs)

    def _side(self, trace: ModelTrace) -> str:
        return "reference" if trace is self._ours else "candidate"

    def _active_dropout(self, trace: ModelTrace, step: Step, layer: str) -> Iterator[Finding]:
        if step.kind != "dropout" or step.changes_nothing:
            return
        x, y = (trace.arrays[keys[0]] for keys in (step.inputs, step.outputs))
        rate = step.settings.get("rate", 0)
        if x.shape == y.shape and difference(x * (y != 0), y * (1 - rate)).relative_l2 < 1e-2:
            detail = f"dropout is on, at a rate of {rate:g}"
            yield Finding(layer, self._side(trace), faults.TRAINING_MODE, detail)

    def _explain_rest(self, first: Row) -> None:
        """Look before the first divergence, since replay did not find that step at fault."""
        verdict, layer = self._verdict, str(self._verdict.first_divergence)
        ours = next((step for step in self._pairing.steps if step.name == first.name), None)
        if first.stage == "weights":
            verdict.findings.insert(0, Finding(layer, "candidate", None, f"{first.name} differs"))
        elif first.stage == "outputs" and first.name in self._pairing.outputs:
            other = self._pairing.outputs[first.name]
            self._explain_gap(first, self._ours.outputs[first.name], self._theirs.outputs[other])
        elif ours is not None and (theirs := self._pairing.steps[ours]).inputs and ours.inputs:
            keys = self._stray_input(self._ours, ours), self._stray_input(self._theirs, theirs)
            if self._is_flattened_otherwise(ours, theirs):
                detail = "its input has the reference's values in an order that its weights lack"
                verdict.findings.insert(
                    0, Finding(layer, "candidate", faults.FLATTEN_ORDER, detail)
                )
            elif not self._inputs_agree(ours, theirs):
                self._explain_gap(first, *keys, (ours, theirs))
            elif not verdict.findings or ours.name not in verdict.new_errors.get("candidate", {}):
                detail = f"its inputs agree, and its output does not{_other_settings(ours, theirs)}"
                verdict.findings.insert(0, Finding(layer, "candidate", None, detail))

    def _is_flattened_otherwise(self, ours: Step, theirs: Step) -> bool:
        """Tell whether the output would be right if only the input's features were reordered."""
        x, found = self._ours.arrays[ours.inputs[0]], self._theirs.arrays[theirs.inputs[0]]
        own_error = self._verdict.new_errors.get("candidate", {}).get(ours.name, np.inf)
        takes_features = ours.kind == "dense" or (ours.kind.endswith("norm") and x.ndim == 2)
        if not takes_features or x.shape != found.shape or own_error > self._limit:
            return False
        _, order = self._aligner.aligned_weights(ours, theirs)
        tolerance = self._verdict.tolerance
        is_as_needed = difference(x, found if order is None else found[..., order]).within(
            tolerance
        )
        return not is_as_needed and difference(np.sort(x), np.sort(found)).within(tolerance)

    def _explain_gap(
        self, first: Row, expected_key: str, found_key: str, ends: tuple[Step, ...] = ()
    ) -> None:
        """Explain why two arrays differ, although every pair of steps before them agrees."""
        verdict, layer = self._verdict, str(self._verdict.first_divergence)
        sides = ((self._ours, expected_key), (self._theirs, found_key))
        paths = {trace: self._steps_since_agreement(trace, key, ends) for trace, key in sides}
        for trace, path in paths.items():
            for step in path:
                name = step.part_of or step.name
                found = chain(
                    self._active_dropout(trace, step, name),
                    self._lone_activation(trace, step, paths),
                )
                if finding := next(found, None):
                    problem = f"only the {finding.side} has this step"
                    verdict.rows.insert(verdict.rows.index(first), Row("layers", name, problem))
                    verdict.findings.insert(0, finding)
                    return
        if detail := self._rounding(expected_key, found_key):
            finding = Finding(layer, "candidate", faults.REDUCED_PRECISION, f"before it, {detail}")
            verdict.findings.insert(0, finding)
        elif not verdict.findings or verdict.findings[0].layer in self._failed:
            ran = [
                ", ".join(step.name for step in path) or "no recorded step"
                for path in paths.values()
            ]
            detail = (
                f"the values differ before it. Since they last agreed, the reference ran {ran[0]}, "
                f"and the candidate {ran[1]}"
            )
            verdict.findings.insert(0, Finding(layer, "candidate", None, detail))

    def _steps_since_agreement(
        self, trace: ModelTrace, key: str, ends: tuple[Step, ...]
    ) -> list[Step]:
        """Walk back from an array, through the steps before `ends`, to one that both sides have."""
        path: list[Step] = []
        before = takewhile(lambda step: step not in ends, trace.steps)
        steps = [step for step in before if step.inputs and not step.changes_nothing]
        while steps and not self._aligner.counterpart(trace, key):
            # If unrecorded code made the array, the last step is its likeliest source.
            step = next(
                (s for s in steps if _holds_same_values(trace, s.outputs[0], key)), steps[-1]
            )
            if step.is_weighted or self._aligner.counterpart(trace, step.outputs[0]):
                break
            path.insert(0, step)
            steps = steps[: steps.index(step)]
            key = self._stray_input(trace, step)
        return path

    def _stray_input(self, trace: ModelTrace, step: Step) -> str:
        """Return the step's first input that the other side lacks, or else its first."""
        strays = (key for key in step.inputs if not self._aligner.counterpart(trace, key))
        return next(strays, step.inputs[0])

    def _lone_activation(
        self, trace: ModelTrace, step: Step, paths: dict[ModelTrace, list[Step]]
    ) -> Iterator[Finding]:
        """Find an activation of values that the other side passes on as they are."""
        if step.kind != "activation":
            return
        rest = [s.kind for path in paths.values() for s in path if s is not step]
        applied = identify(*_input_and_output(trace, step), step.settings.get("activation"))
        if applied and "activation" not in rest and self._is_passed_on(trace, step):
            detail = (
                f"it applies {applied}, where the {self._side(self._aligner.other(trace))} has none"
            )
            yield Finding(
                step.part_of or step.name, self._side(trace), faults.OTHER_ACTIVATION, detail
            )

    def _is_passed_on(self, trace: ModelTrace, step: Step) -> bool:
        """Tell whether the other side's next step, or its output, takes the activation's input."""
        other = self._aligner.other(trace)
        taken = [key for s in other.steps if s.kind != "activation" for key in s.inputs]
        return any(
            self._aligner.agree(
                *((step.inputs[0], k) if trace is self._ours else (k, step.inputs[0]))
            )
            for k in [*taken, *other.outputs.values()]
        )


def _operation(trace: ModelTrace, step: Step) -> Operation | None:
    """Describe a step as it should run, never in training mode, or give None if it cannot be."""
    if step.kind in WEIGHTED_KINDS:
        return Operation(step.kind, step.settings | {"training": False}, trace.weights_of(step))
    if step.kind != "activation":
        return None
    # By its values, since a device may compute another form than it was asked for.
    declared = step.settings.get("activation")
    name = identify(*_input_and_output(trace, step), declared)
    if name is None and declared not in ACTIVATIONS:
        return None
    return Operation("activation", {"activation": name or declared}, {})


def _input_and_output(trace: ModelTrace, step: Step) -> tuple[Values, Values]:
    """Return them with their channels last, and a norm's axes joined into one."""
    x, y = trace.arrays[step.inputs[0]], trace.arrays[step.outputs[0]]
    if (axis := step.settings.get("channel_axis", -1)) != -1:
        x, y = np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1)
    if (n_axes := step.settings.get("normalized_axes", 1)) > 1:
        x, y = (array.reshape(*array.shape[:-n_axes], -1) for array in (x, y))
    return x, y


def _replayed(operation: Operation, x: Values, variant: Variant) -> Values | None:
    try:
        return compute(operation, x, variant)
    except (ValueError, IndexError):
        return None  # the layer cannot take this input


def _without_padding_step(
    conv: Operation, x: Values, shape: tuple[int, ...]
) -> tuple[Operation, Values]:
    """If `x` is an array of that shape with padding, move the padding into the convolution."""
    extra = [ours - theirs for ours, theirs in zip(x.shape[1:-1], shape[1:-1], strict=True)]
    padding = conv.settings["padding"]
    is_unpadded = padding == "valid" if isinstance(padding, str) else not np.any(padding)
    if not is_unpadded or min(extra, default=0) < 0 or not any(extra):
        return conv, x
    fills: tuple[Any, ...] = ("constant", "reflect", "edge", "wrap")
    for fill, before in product(fills, np.ndindex(*(n + 1 for n in extra))):
        widths = [[start, n - start] for start, n in zip(before, extra, strict=True)]
        inside = [slice(start, start + n) for start, n in zip(before, shape[1:-1], strict=True)]
        core = x[(slice(None), *inside)]
        if np.array_equal(np.pad(core, [[0, 0], *widths, [0, 0]], fill), x):
            settings = {**conv.settings, "padding": widths, "fill": fill}
            return conv._replace(settings=settings), core
    return conv, x


def _holds_same_values(trace: ModelTrace, key: str, other: str) -> bool:
    """A reshape or a transpose between two steps is not recorded, and only moves values."""
    first, second = trace.arrays[key], trace.arrays[other]
    return first.size == second.size and np.array_equal(np.sort(first, None), np.sort(second, None))


def _other_settings(ours: Step, theirs: Step) -> str:
    if ours.settings == theirs.settings or not (ours.settings and theirs.settings):
        return ""
    return f". Its settings are {theirs.settings}, and the reference's {ours.settings}"
