"""Lets one stage of a job work on its next item while the following stage uses the last."""

import contextvars
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
_END: Any = object()


def ahead(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Draw the items on another thread, one ahead of the caller. Its errors are raised here."""
    waiting, context = iter(items), contextvars.copy_context()

    def draw() -> Item:
        return context.run(lambda: next(waiting, _END))

    try:
        with ThreadPoolExecutor(1, "ahead") as pool:
            coming = pool.submit(draw)
            while (item := coming.result()) is not _END:
                coming = pool.submit(draw)
                yield item
    finally:
        if isinstance(waiting, Generator):
            waiting.close()
