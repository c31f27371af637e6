"""The error that a user can act on."""

from collections.abc import Sequence

_MOST_LISTED = 10


class ProteinBertError(ValueError):
    """Bad input or environment. The message names the cause and the fix."""


def bullet_list(problems: Sequence[str]) -> str:
    """The first few problems, a line each, so that a bad file cannot flood the screen."""
    lines = [f"  {problem}" for problem in problems[:_MOST_LISTED]]
    if len(problems) > _MOST_LISTED:
        lines.append(f"  ... and {len(problems) - _MOST_LISTED} more")
    return "\n".join(lines)
