"""Compares one array with another, as one row of a verdict."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .tolerance import Tolerance, difference
from .verdict import Row


def array_row(
    stage: str,
    name: str,
    expected: NDArray[Any] | None,
    found: NDArray[Any] | None,
    tolerance: Tolerance | None,
) -> Row:
    """Compare two arrays element by element. With no tolerance, they must be the same."""
    if expected is None or found is None:
        return Row(stage, name, missing(expected is not None))
    if expected.shape != found.shape:
        return Row(stage, name, f"shapes differ: {expected.shape} and {found.shape}")
    if not expected.size:
        return Row(stage, name)
    if tolerance is None or not (is_number(expected) and is_number(found)):
        return Row(stage, name, _first_mismatch(expected, found))
    gap = difference(expected, found, tolerance)
    for side, array in (("reference", expected), ("candidate", found)):
        if not np.isfinite(array).all():
            return Row(stage, name, f"the {side} holds NaN or infinity", gap)
    if "f" not in (expected.dtype.kind, found.dtype.kind):
        return Row(stage, name, _first_mismatch(expected, found), gap)
    return Row(stage, name, None if gap.within(tolerance) else "outside the tolerance", gap)


def _first_mismatch(expected: NDArray[Any], found: NDArray[Any]) -> str | None:
    unequal = np.asarray(expected.astype(object) != found.astype(object))
    if not unequal.any():
        return None
    where = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
    shown = " and ".join(str(array[where])[:40] for array in (expected, found))
    return f"values differ{f' at {list(where)}' if where else ''}: {shown}"


def is_number(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf"


def missing(in_reference: bool) -> str:
    return f"missing from the {'candidate' if in_reference else 'reference'}"
