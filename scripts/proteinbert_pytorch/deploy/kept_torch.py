"""Finds out whether the torch that a Python already has, as in a vendor's image, can be kept."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from ..errors import ProteinBertError
from .stacks import NEWEST_TORCH, OLDEST_TORCH, TABLE, is_supported, numbers

_LISTING = """
import json, site, sys
from importlib import metadata
found = {name: next(iter(metadata.distributions(name=name)), None) for name in sys.argv[1:]}
found = {name: package for name, package in found.items() if package}
folders = [path for path in sys.path if path in (*site.getsitepackages(), site.USER_SITE)]
folders += [str(package.locate_file("")) for package in found.values()]
print(json.dumps([{name: package.version for name, package in found.items()}, folders]))
"""
_ON_NPU = "import torch, torch_npu; assert torch.npu.device_count(), 'it sees no card'"
_IMPORT_SECONDS = 300


class Installed(NamedTuple):
    versions: dict[str, str]  # of those among torch, torch_npu and numpy that are there
    folders: list[str]  # that hold its packages

    def requirements(self) -> list[str]:
        """Hold torch and NumPy where they are. Nothing asks for torch_npu, so pip leaves it."""
        numpy = self.versions.get("numpy", "0")
        # The last NumPy 1 runs what was built for an older one, which NumPy 2 does not.
        numpy = numpy if numbers(numpy) >= (1, 26) else "1.26.4"
        held = [f"torch=={self.versions['torch']}", f"numpy=={numpy}"]
        if "torch_npu" in self.versions:
            held += [name.partition("<")[0] for name in TABLE["undeclared"]]
        return held

    def __str__(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in self.versions.items())


def installed_in(python: str) -> Installed:
    command = [python, "-c", _LISTING, "torch", "torch_npu", "numpy"]
    versions, folders = json.loads(_last_line(command, python))
    return Installed(versions, list(dict.fromkeys(folders)))


def check_works(python: str, installed: Installed, set_env: Path | None) -> None:
    """With CANN's script, that takes a torch_npu that loads and sees a card."""
    for name in ["torch", "torch_npu"] if set_env else ["torch"]:
        if name not in installed.versions:
            raise ProteinBertError(f"{python} has no {name}")
    if not is_supported(torch := installed.versions["torch"]):
        raise ProteinBertError(
            f"{python} has torch {torch}, and this needs {OLDEST_TORCH} to {NEWEST_TORCH}"
        )
    if set_env:
        script = 'source "$0" >&2; exec "$@"'
        command = ["bash", "-c", script, str(set_env), python, "-c", _ON_NPU]
        _last_line(command, f"the torch_npu of {python}")
    else:
        _last_line([python, "-c", "import torch"], f"the torch of {python}")


def _last_line(command: list[str], subject: str) -> str:
    environment = {**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    try:
        done = subprocess.run(
            command, capture_output=True, errors="replace", env=environment, timeout=_IMPORT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProteinBertError(f"{subject} does not work ({type(error).__name__})") from error
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise ProteinBertError(f"{subject} does not work ({reason})")
    return done.stdout.strip().rpartition("\n")[2]
