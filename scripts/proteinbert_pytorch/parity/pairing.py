"""Pairs the inputs, steps and outputs of two traces, whose names need not be alike."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..errors import ProteinBertError
from .layouts import Aligner
from .model_trace import ModelTrace, Step
from .name_map import NameMap
from .tolerance import TOLERANCES


class Pairing(NamedTuple):
    """Each dict leads from the reference to the candidate."""

    inputs: dict[str, str]
    steps: dict[Step, Step]
    outputs: dict[str, str]
    covered: set[Step]  # these have no partner, but the other side accounts for them


def names_in(trace: ModelTrace) -> list[str]:
    return [*trace.inputs, *(step.name for step in trace.steps), *trace.outputs]


def pair_traces(aligner: Aligner, name_map: NameMap) -> Pairing:
    reference, candidate = aligner.reference, aligner.candidate
    for name, other in name_map.pairs.items():
        if _role(reference, name) != _role(candidate, other):
            raise ProteinBertError(
                f"the map pairs the {_role(reference, name)} {name} "
                f"with the {_role(candidate, other)} {other}"
            )
    steps = _StepPairing(aligner, name_map)
    return Pairing(
        _pair_ends(reference.inputs, candidate.inputs, aligner, name_map, by_name=False),
        steps.pairs,
        # Two outputs that have changed places are a fault, so their names come before values.
        _pair_ends(reference.outputs, candidate.outputs, aligner, name_map, by_name=True),
        steps.covered,
    )


def _role(trace: ModelTrace, name: str) -> str:
    if name in trace.inputs:
        return "input"
    return "output" if name in trace.outputs else "layer"


def _pair_ends(
    ours: dict[str, str], theirs: dict[str, str], aligner: Aligner, names: NameMap, by_name: bool
) -> dict[str, str]:
    def same_size(name: str, other: str) -> bool:
        expected, found = aligner.reference.arrays, aligner.candidate.arrays
        return expected[ours[name]].size == found[theirs[other]].size

    tests: list[Callable[[str, str], bool]] = [
        lambda name, other: by_name and name == other and same_size(name, other),
        lambda name, other: aligner.agree(ours[name], theirs[other]),
        same_size,
        lambda name, other: True,
    ]
    pairs = {name: other for name, other in names.pairs.items() if name in ours}
    for test in tests:
        for name in [name for name in ours if name not in [*pairs, *names.left_out]]:
            free = (other for other in theirs if other not in [*pairs.values(), *names.left_out])
            if partner := next((other for other in free if test(name, other)), None):
                pairs[name] = partner
    return pairs


class _StepPairing:
    """It tries its tests from the surest to the weakest. Ties go by the order of running."""

    def __init__(self, aligner: Aligner, name_map: NameMap) -> None:
        self._aligner = aligner
        self._ours, self._theirs = aligner.reference, aligner.candidate
        self._checksums = {
            step: _checksums(trace, step)
            for trace in (self._ours, self._theirs)
            for step in trace.steps
        }
        ours, theirs = ({s.name: s for s in trace.steps} for trace in (self._ours, self._theirs))
        self.pairs = {ours[a]: theirs[b] for a, b in name_map.pairs.items() if a in ours}
        self.covered: set[Step] = set()
        self._taken = {*self.pairs, *self.pairs.values()}
        self._taken |= {step for step in self._checksums if step.name in name_map.left_out}
        self._pair_weighted()
        self._pair_weightless()

    def _pair_weighted(self) -> None:
        outlines = [
            [(step.name, step.kind) for step in trace.steps if step.is_weighted]
            for trace in (self._ours, self._theirs)
        ]
        if outlines[0] == outlines[1]:
            self._match(True, lambda ours, theirs: ours.name == theirs.name)
        self._match(True, _plain, self._share_weights, self._inputs_agree)
        self._match(True, _plain, self._outputs_agree)
        self._match(True, _plain, _same_kind, self._same_shapes, self._inputs_agree)
        self._match(True, _plain, self._share_weights, self._same_shapes)
        self._pair_compound_layers()
        self._match(True, self._outputs_agree)
        self._match(True, _same_kind, self._same_shapes)
        self._pair_with_values(weighted=True)
        self._match(True, _same_kind, self._inputs_agree)
        self._match(True, _same_kind, self._same_size)

    def _pair_weightless(self) -> None:
        self._match(False, _same_kind, self._outputs_agree)
        # A right port may reach the same result by other steps, so few of them can be at fault.
        self._match(False, _same_kind, self._same_sources, self._must_agree)
        self._pair_with_values(weighted=False)

    def _free(self, trace: ModelTrace, weighted: bool) -> list[Step]:
        return [s for s in trace.steps if s not in self._taken and s.is_weighted == weighted]

    def _add(self, ours: Step, theirs: Step) -> None:
        self.pairs[ours] = theirs
        self._taken |= {ours, theirs}

    def _match(self, weighted: bool, *tests: Callable[[Step, Step], bool]) -> None:
        for ours in self._free(self._ours, weighted):
            for theirs in self._free(self._theirs, weighted):
                if all(test(ours, theirs) for test in tests):
                    self._add(ours, theirs)
                    break

    def _pair_compound_layers(self) -> None:
        """Pair a layer such as attention with the last of the layers that hold its weights."""
        free = [(t, step) for t in (self._ours, self._theirs) for step in self._free(t, True)]
        for trace, whole in sorted(free, key=lambda entry: -len(entry[1].weights)):
            if whole.kind != "other" or whole in self._taken:
                continue
            others = self._free(self._aligner.other(trace), True)
            parts = _first_calls(step for step in others if self._share_weights(whole, step))
            if not parts:
                continue
            ours, theirs = (whole, parts[-1]) if trace is self._ours else (parts[-1], whole)
            # The other side may finish the layer later, with an activation or a sum.
            ends_later = self._aligner.counterpart(trace, whole.outputs[0]) is not None
            if self._outputs_agree(ours, theirs) or not ends_later:
                self._add(ours, theirs)
                parts.pop()
            self.covered.update(parts)
            self._taken.update(parts)

    def _pair_with_values(self, weighted: bool) -> None:
        """Pair a step with an array that the other side computed in some other way."""
        names = self._theirs.value_names()
        for ours in self._free(self._ours, weighted):
            if key := self._aligner.counterpart(self._ours, ours.outputs[0]):
                self._add(ours, Step(names[key], "other", [], [key]))
        for theirs in self._free(self._theirs, weighted):
            if self._aligner.counterpart(self._theirs, theirs.outputs[0]):
                self.covered.add(theirs)
                self._taken.add(theirs)

    def _share_weights(self, ours: Step, theirs: Step) -> bool:
        return bool(self._checksums[ours] & self._checksums[theirs])

    def _same_shapes(self, ours: Step, theirs: Step) -> bool:
        """Compare the largest weight's size, since a bias may be missing or a kernel turned."""
        sizes = [
            max((array.size for array in trace.weights_of(step).values()), default=0)
            for trace, step in ((self._ours, ours), (self._theirs, theirs))
        ]
        return sizes[0] == sizes[1]

    def _same_size(self, ours: Step, theirs: Step) -> bool:
        expected, found = self._ours.arrays, self._theirs.arrays
        return expected[ours.outputs[0]].size == found[theirs.outputs[0]].size

    def _inputs_agree(self, ours: Step, theirs: Step) -> bool:
        return any(self._aligner.agree(a, b) for a in ours.inputs[:1] for b in theirs.inputs[:1])

    def _outputs_agree(self, ours: Step, theirs: Step) -> bool:
        return any(self._aligner.agree(a, b) for a in ours.outputs for b in theirs.outputs)

    def _same_sources(self, ours: Step, theirs: Step) -> bool:
        """Tell whether each input agrees with one of the other's, or comes from its partner."""
        paired = {(a.outputs[0], b.outputs[0]) for a, b in self.pairs.items()}
        near = max(TOLERANCES["fp16"], self._aligner.tolerance)  # one side may round them first
        return len(ours.inputs) == len(theirs.inputs) and all(
            any((a, b) in paired or self._aligner.agree(a, b, near) for b in theirs.inputs)
            for a in ours.inputs
        )

    def _must_agree(self, ours: Step, theirs: Step) -> bool:
        if ours.kind not in ("activation", "pool", "add"):
            return ours.kind == "dropout"
        sides = ((self._ours, ours), (self._theirs, theirs))
        return not any(self._aligner.counterpart(trace, s.outputs[0]) for trace, s in sides)


def _same_kind(ours: Step, theirs: Step) -> bool:
    return ours.kind == theirs.kind


def _plain(ours: Step, theirs: Step) -> bool:
    return "other" not in (ours.kind, theirs.kind)


def _first_calls(steps: Iterable[Step]) -> list[Step]:
    first: dict[tuple[str, ...], Step] = {}
    for step in steps:
        first.setdefault(tuple(step.weights.values()), step)
    return list(first.values())


def _checksums(trace: ModelTrace, step: Step) -> set[tuple[int, int]]:
    """Sum the bits of each weight. That suggests a partner in any layout, and proves nothing."""
    return {
        (array.size, int(array.astype(np.float32).ravel().view(np.uint32).sum(dtype=np.uint64)))
        for array in trace.weights_of(step).values()
        if array.size and array.min() != array.max()
    }
