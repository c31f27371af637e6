"""Two batches at once, on half the threads each.

The layers are small, so threads that share one spend much of their time waiting for each other.
"""

import contextvars
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from .swap import is_as_built, is_tuned_for

Item = TypeVar("Item")
Result = TypeVar("Result")

_setting_threads = threading.Lock()


def count(device: torch.device) -> int:
    with _setting_threads:
        return 2 if is_tuned_for(device) and torch.get_num_threads() % 2 == 0 else 1


def count_for(model: torch.nn.Module) -> int:
    """A user's hooks and layers stay on the caller's thread, where they expect to be."""
    return count(next(model.parameters()).device) if is_as_built(model) else 1


def run(work: Callable[[Item], Result], items: Sequence[Item], n_lanes: int) -> Iterator[Result]:
    """Work like `map`. The work does not inherit the caller's grad mode or autocast."""
    if min(n_lanes, len(items)) < 2:
        yield from map(work, items)
        return
    context = contextvars.copy_context()  # it carries the lists that collect warnings
    with ThreadPoolExecutor(n_lanes, "lane") as pool:
        _share_threads(pool, n_lanes)
        yield from pool.map(lambda item: context.copy().run(work, item), items)


def run_lazily(
    work: Callable[[Item], Result], items: Iterable[Item], n_lanes: int
) -> Iterator[Result]:
    """Like `run`, for items or results that are too large to hold more than one a lane."""
    waiting = iter(items)
    while turn := list(itertools.islice(waiting, n_lanes)):
        yield from list(run(work, turn, n_lanes))


def _share_threads(pool: ThreadPoolExecutor, n_lanes: int) -> None:
    """Give each lane its share. That also sets the process's count, which is put back at once."""
    all_started = threading.Barrier(n_lanes)

    def take(share: int) -> None:
        torch.get_num_threads()  # a thread's first call sets its count to the process's
        torch.set_num_threads(share)
        all_started.wait()

    with _setting_threads:
        n_threads = torch.get_num_threads()
        try:
            list(pool.map(take, [max(n_threads // n_lanes, 1)] * n_lanes))
        finally:
            all_started.abort()
            torch.set_num_threads(n_threads)
