"""Finds this machine's NVIDIA cards and their driver, without torch."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from ..runtime.host import has_nvidia_cards

DRIVER_RECORD = Path("/proc/driver/nvidia/version")
_NVIDIA_SMI_SECONDS = 30


class Card(NamedTuple):
    name: str
    driver: str | None
    capability: str | None  # such as 7.5

    def __str__(self) -> str:
        capability = f", compute capability {self.capability}" if self.capability else ""
        return f"{self.name} (driver {self.driver or 'unknown'}{capability})"


def find_cards() -> list[Card]:
    # An old nvidia-smi refuses the whole query if it names the capability.
    rows = _query("name,driver_version,compute_cap") or _query("name,driver_version")
    if rows:
        return [
            Card(name, _version(driver), _version("".join(rest))) for name, driver, *rest in rows
        ]
    if not has_nvidia_cards():
        return []
    try:
        driver = _version(DRIVER_RECORD.read_text("utf-8", "replace"))
    except OSError:
        driver = None
    return [Card("an NVIDIA card", driver, None)]


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        said = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_NVIDIA_SMI_SECONDS, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [line.split(", ") for line in said.splitlines()]
    return [row for row in rows if len(row) == len(fields.split(","))]


def _version(text: str) -> str | None:
    found = re.search(r"\d+(\.\d+)+", text)
    return found[0] if found else None
