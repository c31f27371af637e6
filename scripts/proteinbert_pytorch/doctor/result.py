"""The outcome of one check."""

from typing import NamedTuple

OK, WARNING, PROBLEM, SKIPPED = "ok", "warning", "problem", "skipped"


class Check(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str | None = None
