"""The trace of any model: its inputs, each step in the order that it ran, and its outputs."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..errors import ProteinBertError
from ..files.formats import MODEL_TRACE, stamp
from .activations import Values
from .array_files import Arrays
from .operations import WEIGHTED_KINDS

_NEEDED = {
    "dense": {"kernel"},
    "conv": {"kernel", "padding", "strides", "dilation"},
    "layer_norm": {"epsilon"},
    "batch_norm": {"epsilon"},
    "embedding": {"embeddings"},
}


@dataclass(eq=False)
class Step:
    """A step is one call of a layer or function. It refers to the trace's arrays by key."""

    name: str
    kind: str  # one of WEIGHTED_KINDS, or activation, dropout, pool, add, concatenate or other
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    part_of: str | None = None  # the layer that an activation is fused into

    @property
    def is_weighted(self) -> bool:
        return bool(self.weights) or self.kind in WEIGHTED_KINDS

    @property
    def changes_nothing(self) -> bool:
        return self.outputs == self.inputs


@dataclass(eq=False)
class ModelTrace:
    framework: str
    inputs: dict[str, str] = field(default_factory=dict)  # from a name to a key
    steps: list[Step] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)  # equal arrays share one key

    def weights_of(self, step: Step) -> dict[str, Values]:
        return {role: self.arrays[key] for role, key in step.weights.items()}

    def value_names(self) -> dict[str, str]:
        """Name each array that flowed through the model, by its key."""
        named = [(key, name) for name, key in self.inputs.items()]
        for step in self.steps:
            named += [(key, f"the input of {step.name}") for key in step.inputs]
            named += [(key, step.name) for key in step.outputs]
        named += [(key, name) for name, key in self.outputs.items()]
        return dict(reversed(named))

    def used_keys(self) -> Iterator[str]:
        yield from reversed(self.value_names())
        for step in self.steps:
            yield from step.weights.values()


def is_model_trace(arrays: Arrays) -> bool:
    return str(arrays.get("format")) == MODEL_TRACE


def trace_as_arrays(trace: ModelTrace) -> Arrays:
    steps = [asdict(step) for step in trace.steps]
    contents = {"inputs": trace.inputs, "steps": steps, "outputs": trace.outputs}
    heading = {**stamp(MODEL_TRACE), "framework": trace.framework, "model": json.dumps(contents)}
    arrays = {name: np.asarray(value) for name, value in heading.items()}
    return arrays | {key: trace.arrays[key] for key in trace.used_keys()}


def trace_from_arrays(arrays: Arrays, what: str) -> ModelTrace:
    try:
        contents = json.loads(str(arrays["model"]))
        steps = [Step(**fields) for fields in contents["steps"]]
        framework = str(arrays["framework"])
        trace = ModelTrace(framework, contents["inputs"], steps, contents["outputs"], arrays)
        for key in trace.used_keys():
            if arrays[key].dtype.kind not in "biuf":
                raise ValueError(f"{key} does not hold numbers")
        for step in steps:
            lacking = _NEEDED.get(step.kind, set()) - {*step.weights, *step.settings}
            if lacking or not step.outputs or (step.kind != "other" and not step.inputs):
                raise ValueError(f"{step.name} is not whole")
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise ProteinBertError(
            f"{what} is a damaged trace ({type(error).__name__}: {error}): record it again"
        ) from error
    return trace
