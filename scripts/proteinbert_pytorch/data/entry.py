"""What a reader yields."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One record as it is written, before any cleaning."""

    id: str
    text: str
    place: str  # where a person finds it: "record 3", "line 12"
    problem: str | None = None
    label: str = ""
