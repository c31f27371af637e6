"""Shares work among the processes that torchrun started. One process is a world of one."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from .device import distributed_backend
from .host import local_rank

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    hosts: Any = None  # a gloo group, for what is in CPU memory

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def gather(self, item: T) -> list[T]:
        """Every process's item, in every process. It also makes them wait for each other."""
        items = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item, group=self.hosts)
        return items

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """A process whose share of a batch was empty has none, and counts as zeros."""
        if self.size == 1:
            return
        has_gradient = zip(*self.gather([p.grad is not None for p in parameters]), strict=True)
        used = [p for p, anywhere in zip(parameters, has_gradient, strict=True) if any(anywhere)]
        flat = torch.cat(
            [(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in used]
        )
        dist.all_reduce(flat)
        for parameter, total in zip(used, flat.split([p.numel() for p in used]), strict=True):
            parameter.grad = total.view_as(parameter)


ALONE = World()


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[World]:
    if local_rank() is None:
        yield ALONE
        return
    is_ours = not dist.is_initialized()
    if is_ours:
        dist.init_process_group(distributed_backend(device))
    world = World(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))
    world.gather(None)
    yield world
    world.gather(None)  # so that none leaves while the main one is writing
    if is_ours:
        dist.destroy_process_group()
