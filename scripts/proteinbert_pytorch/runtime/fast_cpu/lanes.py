"""Two batches at once, on half the threads each.

The layers are small, so threads that share one spend much of their time waiting for each other.
"""

import contextvars
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from .swap import is_tuned_for

Item = TypeVar("Item")
Result = TypeVar("Result")


def count(device: torch.device) -> int:
    return 2 if is_tuned_for(device) and torch.get_num_threads() % 2 == 0 else 1


def run(work: Callable[[Item], Result], items: Sequence[Item], n_lanes: int) -> Iterator[Result]:
    """`map`, in order. The work does not inherit the caller's grad mode or autocast."""
    if min(n_lanes, len(items)) < 2:
        yield from map(work, items)
        return
    n_threads = torch.get_num_threads()
    context = contextvars.copy_context()  # it carries the lists that collect warnings
    try:
        with ThreadPoolExecutor(n_lanes, "lane", _use_threads, (n_threads // n_lanes,)) as pool:
            yield from pool.map(lambda item: context.copy().run(work, item), items)
    finally:
        torch.set_num_threads(n_threads)  # or threads started later would get a lane's share


def run_lazily(
    work: Callable[[Item], Result], items: Iterable[Item], n_lanes: int
) -> Iterator[Result]:
    """Like `run`, for items or results that are too large to hold more than one a lane."""
    waiting = iter(items)
    while turn := list(itertools.islice(waiting, n_lanes)):
        yield from list(run(work, turn, n_lanes))


def _use_threads(n_threads: int) -> None:
    torch.get_num_threads()  # a thread's first call sets its count to the process's
    torch.set_num_threads(n_threads)
