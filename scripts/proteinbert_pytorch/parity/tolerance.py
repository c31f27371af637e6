"""How far one array is from another, and whether that counts as equal."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Tolerance(NamedTuple):
    relative_l2: float  # of the whole array
    element: float  # |error| <= element * (1 + |reference|), for every element


# Means and cosines cannot tell a tanh GELU or a wrong epsilon from the right port. These can.
FP32 = Tolerance(relative_l2=5e-5, element=2e-4)
# fp16 has three more bits than bf16, so an eighth of its error.
TOLERANCES = {"fp32": FP32, "fp16": Tolerance(1e-2, 5e-2), "bf16": Tolerance(8e-2, 4e-1)}


@dataclass(frozen=True)
class Difference:
    largest_error: float
    relative_l2: float
    largest_scaled_error: float  # |error| / (1 + |reference|)
    where: tuple[int, ...]  # the index of the largest error, or of the first NaN
    mse: float
    cosine: float
    share_outside: float  # of the elements, by the tolerance that `difference` was given

    def within(self, tolerance: Tolerance) -> bool:
        """False for NaN."""
        return (
            self.relative_l2 <= tolerance.relative_l2
            and self.largest_scaled_error <= tolerance.element
        )


@np.errstate(invalid="ignore", over="ignore")
def difference(
    reference: ArrayLike, candidate: ArrayLike, tolerance: Tolerance = FP32
) -> Difference:
    expected, found = np.asarray(reference, np.float64), np.asarray(candidate, np.float64)
    if expected.shape != found.shape:
        raise ValueError(f"shapes differ: {expected.shape} and {found.shape}")
    error = np.abs(found - expected)
    scaled = error / (1 + np.abs(expected))
    size, found_size, error_size = (float(np.linalg.norm(a)) for a in (expected, found, error))
    sizes = size * found_size
    return Difference(
        largest_error=float(error.max()),
        relative_l2=error_size / size if size else (math.inf if error_size else 0.0),
        largest_scaled_error=float(scaled.max()),
        where=tuple(map(int, np.unravel_index(error.argmax(), error.shape))),
        mse=error_size * error_size / error.size,
        cosine=float(np.vdot(expected, found)) / sizes if sizes else float(not error_size),
        share_outside=float(np.mean(~(scaled <= tolerance.element))),
    )
