"""The outcome of one check, and the check of the Python packages, which imports none of them."""

import re
from importlib import metadata
from typing import NamedTuple

OK, WARNING, PROBLEM, SKIPPED = "ok", "warning", "problem", "skipped"


class Check(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str | None = None


REQUIRED = (
    *("torch", "numpy", "biopython", "h5py", "matplotlib", "openpyxl", "pooch", "pyarrow"),
    *("pyyaml", "requests", "safetensors", "scikit-learn", "scipy", "tqdm", "xopen"),
)


def installed_version(requirement: str) -> str | None:
    try:
        return metadata.version(re.split("[<>=]", requirement)[0])
    except metadata.PackageNotFoundError:
        return None


def check_packages() -> Check:
    versions = {name: installed_version(name) for name in REQUIRED}
    if missing := [name for name, version in versions.items() if not version]:
        fix = "run `bash setup.sh`, then `source env.sh`"
        return Check("packages", PROBLEM, f"not installed: {', '.join(missing)}", fix)
    return Check("packages", OK, ", ".join(f"{name} {v}" for name, v in versions.items()))
