"""Finds this machine's Ascend driver and CANN."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import ProteinBertError
from .stacks import ARCHITECTURES, numbers

INSTALL_RECORD = Path("/etc/Ascend/ascend_cann_install.info")
DRIVER_RECORD = Path("/usr/local/Ascend/driver/version.info")
PREFIXES = ("/usr/local/Ascend", "~/Ascend", "/home/Ascend")


class Cann(NamedTuple):
    set_env: Path
    home: Path
    version: str | None
    arch: str | None


def driver_version() -> str | None:
    return _field(DRIVER_RECORD, "version")


def find_cann(named: str | None = None) -> Cann | None:
    """Under the named folder or script; or else the sourced one, or one in a usual place."""
    if named:
        if found := _cann_at(Path(named).expanduser().absolute()):
            return found
        raise ProteinBertError(f"there is no CANN set_env.sh at or under {named}")
    places = os.environ.get("ASCEND_HOME_PATH"), _field(INSTALL_RECORD, "install_path"), *PREFIXES
    return next(filter(None, (_cann_at(Path(p).expanduser()) for p in places if p)), None)


def _cann_at(place: Path) -> Cann | None:
    script = next((path for path in _scripts(place) if _is_readable_file(path)), None)
    if script is None:
        return None
    # Up to 8.3 the script sits above the versions, and `latest` is the one that it loads.
    latest = script.parent / "latest"
    home = latest if latest.is_dir() else script.parent
    records = sorted(
        home.glob("*-linux/ascend_*_install.info"), key=lambda p: "toolkit" not in p.name
    )
    in_name = re.findall(r"\d+\.\d+.*", home.resolve().name)
    version = next(filter(None, [*(_field(path, "version") for path in records), *in_name]), None)
    arches = [arch for arch in ARCHITECTURES if (home / f"{arch}-linux").is_dir()]
    return Cann(script, home, version, arches[0] if len(arches) == 1 else None)


def _scripts(place: Path) -> Iterator[Path]:
    """From 8.5, cann/ is a link that can be missing, and the old path may survive beside it."""
    yield place
    yield place / "cann" / "set_env.sh"
    yield from sorted(place.glob("cann-*/set_env.sh"), key=lambda p: numbers(p.parent.name, 3))[
        ::-1
    ]
    yield from (place / folder / "set_env.sh" for folder in ("ascend-toolkit", "nnae", "."))
    if place.parent.name in ("ascend-toolkit", "nnae"):
        yield place.parent / "set_env.sh"


def _is_readable_file(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _field(path: Path, name: str) -> str | None:
    try:
        text = path.read_text("utf-8", "replace")
    except OSError:
        return None
    found = re.search(rf"^{name}=\"?([^\"\s]+)", text, re.MULTILINE | re.IGNORECASE)
    return found[1] if found else None
