"""Numbers below 1e-38 count as zero, as in TensorFlow.

Saturated units give such gradients, and an Intel CPU then trains many times slower.
"""

import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from .swap import is_tuned_for

Result = TypeVar("Result")


def run_flushed(work: Callable[[], Result], device: torch.device) -> Result:
    if not is_tuned_for(device):
        return work()
    # The setting is a thread's own, and reaches only the threads that it starts later. A new
    # thread gets new OpenMP workers, and leaves the caller's arithmetic as it was.
    with ThreadPoolExecutor(1, "flushed", torch.set_flush_denormal, (True,)) as pool:
        return pool.submit(contextvars.copy_context().run, work).result()
