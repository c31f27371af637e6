"""How far one array is from another, and whether that counts as equal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Tolerance(NamedTuple):
    relative_l2: float  # of the whole array
    element: float  # |error| <= element * (1 + |reference|), for every element


# Means and cosines cannot tell a tanh GELU or a wrong epsilon from the right port. These can.
FP32 = Tolerance(relative_l2=5e-5, element=2e-4)


@dataclass(frozen=True)
class Difference:
    largest_error: float
    relative_l2: float
    largest_scaled_error: float  # |error| / (1 + |reference|)

    def within(self, tolerance: Tolerance) -> bool:
        """False for NaN."""
        return (
            self.relative_l2 <= tolerance.relative_l2
            and self.largest_scaled_error <= tolerance.element
        )


def difference(reference: ArrayLike, candidate: ArrayLike) -> Difference:
    expected, found = np.asarray(reference, np.float64), np.asarray(candidate, np.float64)
    if expected.shape != found.shape:
        raise ValueError(f"shapes differ: {expected.shape} and {found.shape}")
    error = np.abs(found - expected)
    norm = max(float(np.linalg.norm(expected)), float(np.finfo(np.float32).tiny))
    return Difference(
        largest_error=float(error.max()),
        relative_l2=float(np.linalg.norm(error)) / norm,
        largest_scaled_error=float((error / (1 + np.abs(expected))).max()),
    )
