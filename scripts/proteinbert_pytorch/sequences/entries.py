"""What a reader is asked for, and what it yields."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One record as it is written, before any cleaning."""

    id: str
    text: str
    place: str  # where a person finds it: "record 3", "line 12"
    problem: str | None = None
    label: str = ""


class Columns(NamedTuple):
    """The names that the user gave. None means: find it."""

    sequence: str | None = None
    id: str | None = None
    label: str | None = None
    labelled: bool = False  # whether labels are needed at all
