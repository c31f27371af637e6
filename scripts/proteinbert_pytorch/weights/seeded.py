"""Untrained weights that are the same on every machine, for checks, trials and new models."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..spec.architecture import ModelConfig
from ..spec.head import Array, glorot_bound
from .arrays import SEEDED_ORIGIN, Weights
from .name_map import Slot, slots

SEEDED = "seeded"  # what a user writes in place of a file name


def seeded_weights(config: ModelConfig | None = None, seed: int = 0) -> Weights:
    config = config or ModelConfig()
    return Weights(config, list(_draw_all(config, seed)), SEEDED_ORIGIN)


def initial_weights(config: ModelConfig, seed: int) -> Weights:
    """Drawn as Keras draws a new network."""
    random, arrays = np.random.RandomState(seed), []
    for slot in slots(config):
        if len(slot.shape) == 1:
            values = np.full(slot.shape, float(slot.variable == "gamma"))
        else:
            bound = 0.05 if slot.variable == "embeddings" else glorot_bound(slot.shape)
            values = random.uniform(-bound, bound, slot.shape)
        arrays.append(values.astype(np.float32))
    return Weights(config, arrays, "scratch")


def is_seeded(arrays: Sequence[Array]) -> bool:
    """Whether arrays from a file are the seeded ones, so that they keep their label."""
    if len(arrays) != len(slots(ModelConfig())):
        return False
    return all(map(np.array_equal, arrays, _draw_all(ModelConfig(), 0)))


def _draw_all(config: ModelConfig, seed: int) -> Iterator[Array]:
    # NumPy promises that RandomState's stream never changes, and makes no promise for Generator.
    random = np.random.RandomState(seed)
    return (_draw(slot, random) for slot in slots(config))


def _draw(slot: Slot, random: np.random.RandomState) -> Array:
    """Keras's own start (zero biases, unit gains, flat attention) would hide swapped arrays."""
    if slot.variable in ("bias", "beta", "gamma"):
        bound = 0.2
    elif slot.variable == "embeddings":
        bound = 1.0
    elif slot.variable in ("Wq", "Wk"):
        bound = 2 * math.sqrt(3 / slot.shape[1])
    elif slot.variable == "Wv":
        bound = math.sqrt(3 / slot.shape[1])
    else:
        bound = glorot_bound(slot.shape)
    centre = 1.0 if slot.variable == "gamma" else 0.0
    # Separate array operations, which no compiler can fuse into differently rounded ones.
    return ((2 * random.random_sample(slot.shape) - 1) * bound + centre).astype(np.float32)
