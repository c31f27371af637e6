"""The error that a user can act on, and the warning for a result that may be wrong."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

log = logging.getLogger(__package__)
log.addHandler(logging.NullHandler())  # or Python would print each warning twice

_MOST_LISTED = 10
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


class ProteinBertError(ValueError):
    """Bad input or environment. The message names the cause and the fix.

    Example:
        >>> issubclass(pb.ProteinBertError, ValueError)
        True
    """


class ProteinBertWarning(UserWarning):
    """A doubt about a result. Commands list the same messages under `warnings`.

    Example, to make every doubt an error:
        >>> import warnings
        >>> warnings.simplefilter("error", pb.ProteinBertWarning)
    """


def warn(message: str) -> None:
    """Report a doubt to the log, to Python's warnings, and to each open `collecting_warnings`."""
    collectors = _collectors.get()
    is_repeat = bool(collectors) and message in collectors[0]
    for collected in collectors:
        if message not in collected:
            collected.append(message)
    if not is_repeat:
        log.warning("%s", message)
        warnings.warn(message, ProteinBertWarning, stacklevel=_level_of_caller())


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the message of each warning given inside the block."""
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


def warnings_so_far() -> list[str]:
    """Return the messages that the innermost `collecting_warnings` has received."""
    collectors = _collectors.get()
    return list(collectors[-1]) if collectors else []


def bullet_list(problems: Sequence[str]) -> str:
    """List the first few problems, one per line, so that a bad file cannot flood the screen."""
    lines = [f"  {problem}" for problem in problems[:_MOST_LISTED]]
    if len(problems) > _MOST_LISTED:
        lines.append(f"  ... and {len(problems) - _MOST_LISTED} more")
    return "\n".join(lines)


def first_few(names: Sequence[str], total: int | None = None) -> str:
    """Name the first few of `total` things on one line, and count the rest."""
    shown = ", ".join(name[:80] for name in names[:_MOST_LISTED])
    n_more = (total or len(names)) - len(names[:_MOST_LISTED])
    return f"{shown} and {n_more} more" if n_more else shown


def _level_of_caller() -> int:
    """Count the frames up to the user's own line, which is where a warning should point."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    return level
