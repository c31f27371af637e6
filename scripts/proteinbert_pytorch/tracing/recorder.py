"""Collects a model's steps into a trace, for any framework."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProteinBertError
from ..parity.activations import Values, identify
from ..parity.model_trace import ModelTrace, Step

_RECENT_STEPS = 8  # an activation that is written out by hand takes no more than these


class Recorder:
    """A recorder stores each distinct array once, so equal keys show how values flow."""

    def __init__(self, framework: str, inputs: Mapping[str, Values]) -> None:
        if not inputs:
            raise ProteinBertError("the inputs hold no array: pass what the model is called with")
        self.trace = ModelTrace(framework)
        self._keys: dict[tuple[Any, ...], str] = {}
        self._names = set(inputs)
        self.trace.inputs = {name: self._store(f"inputs/{name}", a) for name, a in inputs.items()}

    def record(
        self,
        name: str,
        kind: str,
        inputs: Sequence[Values],
        outputs: Sequence[Values],
        settings: Mapping[str, Any] | None = None,
        weights: Mapping[str, Values] | None = None,
        part_of: str | None = None,
    ) -> Step:
        """Add a step. It keeps the arrays, so they must be copies."""
        settings, weights = dict(settings or {}), weights or {}
        if kind == "other" and not weights and len(outputs) == 1:
            kind, found = _kind_by_values(inputs, outputs[0])
            settings |= found
        sources = [self._source(array) for array in inputs]
        name = self._unique(name)
        results = [self._store(f"layers/{name}", array) for array in outputs]
        held = {role: self._store(f"weights/{name}/{role}", a) for role, a in weights.items()}
        self.trace.steps.append(Step(name, kind, sources, results, settings, held, part_of))
        return self.trace.steps[-1]

    def forget_since(self, n_steps: int) -> None:
        """Drop the latest steps, which turned out to be parts of a larger one."""
        self._names -= {step.name for step in self.trace.steps[n_steps:]}
        del self.trace.steps[n_steps:]

    def finish(self, outputs: Mapping[str, Values]) -> ModelTrace:
        if not outputs:
            raise ProteinBertError("the model returned no tensor, nor a list or dict of tensors")
        self.trace.outputs = {self._unique(name): self._source(a) for name, a in outputs.items()}
        return self.trace

    def _unique(self, name: str) -> str:
        """A shared layer's second call is `name#2`."""
        unique, number = name, 1
        while unique in self._names:
            number += 1
            unique = f"{name}#{number}"
        self._names.add(unique)
        return unique

    def _store(self, key: str, array: Values) -> str:
        if array.dtype.kind not in "biuf":
            raise ProteinBertError(
                f"{key} holds {array.dtype}, and a trace holds only real numbers: "
                "trace the part of the model that takes and gives those"
            )
        digest = hashlib.sha256(np.ascontiguousarray(array).data).digest() if array.size else b""
        contents = (key.startswith("weights/"), array.shape, array.dtype.str, digest)
        if contents not in self._keys:
            if key in self.trace.arrays:
                key = f"{key}:{len(self.trace.arrays)}"
            self._keys[contents], self.trace.arrays[key] = key, array
        return self._keys[contents]

    def _source(self, array: Values) -> str:
        """Store a step's input. If code between the steps made it, look for an activation."""
        key = self._store("between", array)
        steps = self.trace.steps
        if key in self.trace.inputs.values() or any(key in step.outputs for step in steps):
            return key
        for index in range(max(len(steps) - _RECENT_STEPS, 0), len(steps)):
            source = steps[index]
            x = self.trace.arrays[source.outputs[0]]
            if x.size != array.size or x.dtype.kind != "f":
                continue
            if (name := identify(x, array.reshape(x.shape))) in (None, "linear"):
                continue
            if all(step.kind in ("activation", "add") for step in steps[index + 1 :]):
                self.forget_since(index + 1)  # those were the pieces of its formula
            y, layer = array.reshape(x.shape), source.name if source.is_weighted else None
            settings = {"activation": name}
            self.record(f"{source.name}/activation", "activation", [x], [y], settings, None, layer)
            break
        return key


def _kind_by_values(inputs: Sequence[Values], output: Values) -> tuple[str, dict[str, Any]]:
    """Recognize a user's own layer, or a bare function, as an activation or a sum."""
    if any(array.shape != output.shape or array.dtype.kind != "f" for array in inputs):
        return "other", {}
    if len(inputs) == 1 and (name := identify(inputs[0], output)) not in (None, "linear"):
        return "activation", {"activation": name}
    if len(inputs) == 2 and np.array_equal(inputs[0] + inputs[1], output):
        return "add", {}
    return "other", {}


def leaves(
    value: Any, is_tensor: Callable[[Any], bool], name: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the tensors in nested lists and dicts, as `name`, `name_0` or by their key."""
    if is_tensor(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, is_tensor, f"{name}_{key}" if name else str(key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(item, is_tensor, f"{name}_{index}" if len(value) > 1 else name)
