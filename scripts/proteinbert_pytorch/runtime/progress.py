"""Progress bars on stderr."""

import sys
from typing import Any

from tqdm import tqdm

from .host import is_main


def progress(total: int, title: str, *, initial: int = 0) -> Any:
    """In a log file it moves only every half minute, so that it does not flood the file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        total=total,
        desc=title,
        initial=initial,
        mininterval=interval,
        maxinterval=60,
        disable=not is_main(),
    )


def passing_progress(total: int, title: str) -> Any:
    """For a part of a longer job: it is gone when done, and a log file does not get it."""
    return tqdm(total=total, desc=title, leave=False, disable=None if is_main() else True)
