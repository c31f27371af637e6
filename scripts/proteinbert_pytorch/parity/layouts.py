"""Finds the layout in which one side's array best matches the other side's."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from .activations import Values
from .model_trace import ModelTrace, Step
from .operations import NEUTRAL_VALUES
from .tolerance import Tolerance, difference

_MOST_AXES = 5  # beyond this, there are too many orders to try


class Aligner:
    """An aligner compares arrays of two traces by key, whatever the order of their axes."""

    def __init__(self, reference: ModelTrace, candidate: ModelTrace, tolerance: Tolerance) -> None:
        self.reference, self.candidate, self.tolerance = reference, candidate, tolerance
        self._norms = {
            trace: {key: _norm(trace.arrays[key]) for key in trace.value_names()}
            for trace in (reference, candidate)
        }
        shapes = (candidate.arrays[key].shape for key in self._norms[candidate])
        self._unflattened = [shape for shape in dict.fromkeys(shapes) if len(shape) > 2]
        self.agree = functools.cache(self._agree)

    def other(self, trace: ModelTrace) -> ModelTrace:
        return self.candidate if trace is self.reference else self.reference

    def aligned(self, expected_key: str, found_key: str) -> Values:
        """Return the candidate's array in its best layout, or as it is if none has the shape."""
        expected, found = self.reference.arrays[expected_key], self.candidate.arrays[found_key]
        return closest(expected, found, self._layouts(found, expected.shape))

    def counterpart(self, trace: ModelTrace, key: str) -> str | None:
        """Return the key of an array on the other side that agrees with this one."""
        for theirs in reversed(self._norms[self.other(trace)]):
            if self.agree(*((key, theirs) if trace is self.reference else (theirs, key))):
                return theirs
        return None

    def flatten_orders(self, n_features: int) -> Iterator[Values]:
        """Yield the orders that turn the candidate's flattened features into the reference's."""
        for shape in self._unflattened:
            if math.prod(shape[1:]) == n_features:
                features = np.arange(n_features).reshape(1, *shape[1:])
                yield from (moved.ravel() for moved in channel_moves(features))

    def aligned_weights(self, ours: Step, theirs: Step) -> tuple[dict[str, Values], Values | None]:
        """Return the candidate's weights as the reference holds them, and its features' order.

        After a flatten, a right port holds its features in another order. It is None otherwise.
        """
        expected, found = self.reference.weights_of(ours), self.candidate.weights_of(theirs)
        for role in expected.keys() & found.keys():
            if found[role].squeeze().shape == expected[role].squeeze().shape:
                found[role] = found[role].reshape(expected[role].shape)  # a convolution of one tap
        for role in (expected.keys() - found.keys()) & NEUTRAL_VALUES.keys():
            found[role] = np.full_like(expected[role], NEUTRAL_VALUES[role])

        by_feature = [role for role in expected if role in found and role != "bias"]
        if ours.kind in ("conv", "embedding", "other") or not by_feature:
            return found, None
        if any(found[role].shape != expected[role].shape for role in by_feature):
            return found, None
        wanted, held = (
            np.column_stack([w[role] for role in by_feature]) for w in (expected, found)
        )
        if np.array_equal(wanted, held):
            return found, None
        orders = list(self.flatten_orders(len(wanted)))
        if ours.kind == "dense":  # its input may join several flattened arrays
            orders.append(np.lexsort(held.T)[np.argsort(np.lexsort(wanted.T))])
        for order in orders:
            # The right order leaves only rounding.
            if _norm(held[order] - wanted) < _norm(held - wanted) / 20:
                return found | {role: found[role][order] for role in by_feature}, order
        return found, None

    def _agree(self, expected_key: str, found_key: str, tolerance: Tolerance | None = None) -> bool:
        tolerance = tolerance or self.tolerance
        expected, found = self.reference.arrays[expected_key], self.candidate.arrays[found_key]
        size = self._norms[self.reference][expected_key]
        gap = abs(size - self._norms[self.candidate][found_key])  # no layout changes it
        if expected.size != found.size or not gap <= tolerance.relative_l2 * size:
            return False
        found = self.aligned(expected_key, found_key)
        return not found.size or difference(expected, found).within(tolerance)

    def _layouts(self, found: Values, shape: tuple[int, ...]) -> Iterator[Values]:
        if found.size != math.prod(shape):
            return
        yield found.reshape(shape)
        found, wanted = found.squeeze(), [n for n in shape if n != 1]
        if found.ndim >= len(wanted):
            for axes in _orders(found.ndim):
                moved = found.transpose(axes)
                if moved.ndim > len(wanted) or list(moved.shape) == wanted:
                    yield moved.reshape(shape)
        else:
            for axes in _orders(len(wanted)):
                unfolded = found.reshape([wanted[axis] for axis in axes])
                yield unfolded.transpose(np.argsort(axes)).reshape(shape)
        if len(shape) == 2:
            for order in self.flatten_orders(shape[1]):
                yield found.reshape(shape)[:, order]


def channel_moves(array: Values) -> Iterator[Values]:
    """Yield the array with its channels moved from first to last, and from last to first."""
    if array.ndim > 2:
        yield np.moveaxis(array, 1, -1)
        yield np.moveaxis(array, -1, 1)


@np.errstate(invalid="ignore", over="ignore")
def closest(expected: Values, found: Values, layouts: Iterator[Values]) -> Values:
    """Return the nearest of the layouts that have the expected shape, or else `found`."""
    fitting = (layout for layout in layouts if layout.shape == expected.shape)
    exact = expected.astype(np.float64)
    return min(fitting, key=lambda layout: _norm(layout - exact), default=found)


def _orders(n_axes: int) -> Iterator[tuple[int, ...]]:
    if n_axes <= _MOST_AXES:
        yield from itertools.islice(itertools.permutations(range(n_axes)), 1, None)


def _norm(array: Values) -> float:
    return float(np.linalg.norm(array.astype(np.float64).ravel()))
