"""The outcome of one check, and the check of the Python packages, which imports none of them."""

import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

OK, WARNING, PROBLEM, SKIPPED = "ok", "warning", "problem", "skipped"


class Check(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str | None = None


# What a report names apart from the checks, such as the driver and the chip.
Facts = dict[str, str | None]

REQUIRED = (
    *("torch", "numpy", "biopython", "h5py", "matplotlib", "openpyxl", "pyarrow"),
    *("pyyaml", "requests", "safetensors", "scikit-learn", "scipy", "tqdm", "xopen"),
)


def installed_version(requirement: str) -> str | None:
    try:
        return metadata.version(re.split("[<>=]", requirement)[0])
    except metadata.PackageNotFoundError:
        return None


def cuda_of_torch() -> str | None:
    """The CUDA version that torch was built for. Its version number on PyPI does not show it."""
    try:
        record = Path(str(metadata.distribution("torch").locate_file("torch/version.py")))
        found = re.search(r"^cuda\b.*= *['\"]([\d.]+)", record.read_text("utf-8"), re.MULTILINE)
    except (metadata.PackageNotFoundError, OSError):
        return None
    return found[1] if found else None


def check_packages() -> Check:
    versions = {name: installed_version(name) for name in REQUIRED}
    if missing := [name for name, version in versions.items() if not version]:
        fix = "run `bash setup.sh`, then `source env.sh`"
        return Check("packages", PROBLEM, f"not installed: {', '.join(missing)}", fix)
    return Check("packages", OK, ", ".join(f"{name} {v}" for name, v in versions.items()))
