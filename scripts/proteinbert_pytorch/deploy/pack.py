"""Builds one archive from which setup.sh installs with no network."""

import logging
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from ..errors import ProteinBertError
from ..files.formats import PACK, stamp
from ..files.outputs import atomic_output, scratch_beside, write_json
from ..files.paths import file_sha256
from .plain_torch import Build, builds_for
from .stacks import TORCH_CPU_INDEX, Stack, numbers, pythons_up_to

log = logging.getLogger(__name__)

BUNDLE = Path(__file__).resolve().parents[3]
FOLDER_NAME = "ai-for-science-proteinbert"
_SHIPPED = (
    *("SKILL.md", "README.md", "setup.sh", "requirements.txt", "pyproject.toml"),
    *("references", "scripts", "deploy_toolkit", "examples"),
)
BUILD_TOOLS = ("hatchling", "editables")

# pip picks wheels for --platform, but reads a dependency's conditions for the machine it runs on.
_PIP_AS_TARGET = """
import platform, runpy, sys
arch, python = sys.argv.pop(1), sys.argv.pop(1) + ".0"
platform.machine, platform.system = lambda: arch, lambda: "Linux"
platform.python_version, platform.python_version_tuple = lambda: python, lambda: python.split(".")
runpy.run_module("pip", run_name="__main__")
"""


@dataclass(frozen=True)
class Target:
    arch: str
    python: str
    glibc: str
    stack: Stack | None  # None for a machine without Ascend
    torch: str | None = None  # without Ascend, in place of the newest

    def __post_init__(self) -> None:
        if self.stack and self.torch:
            raise ProteinBertError("torch_npu decides the torch, so --torch does not apply")
        if not re.fullmatch(r"2\.\d+", self.glibc):
            raise ProteinBertError(f"--glibc must be like 2.28, not {self.glibc}")
        limits = self.stack or self._plain_build()
        if self.python not in pythons_up_to(limits.newest_python):
            raise ProteinBertError(
                f"--python must be from 3.10 to {limits.newest_python}, not {self.python}"
            )
        if numbers(self.glibc) < numbers(limits.glibc):
            raise ProteinBertError(
                f"these packages need --glibc {limits.glibc} or later, not {self.glibc}"
            )

    @property
    def packages(self) -> list[str]:
        if self.stack:
            return self.stack.requirements(self.arch)
        return [f"torch=={self._plain_build().torch}"]

    def _plain_build(self) -> Build:
        builds = builds_for(self.arch, self.glibc)
        for build in builds:
            if self.torch in (None, build.torch):
                return build
        raise ProteinBertError(
            f"on {self.arch} with glibc {self.glibc}, --torch must be one of "
            f"{', '.join(build.torch for build in builds)}, not {self.torch}"
        )


def write_pack(
    archive: Path, target: Target, weights: Path | None, torch_index: str | None
) -> list[str]:
    """Write the archive, and return the names of its wheels."""
    if not all((BUNDLE / name).exists() for name in _SHIPPED):
        raise ProteinBertError(
            "pack needs the bundle's folder: run it from a clone, after setup.sh"
        )
    with scratch_beside(archive) as scratch:
        root = Path(scratch, FOLDER_NAME)
        (root / "weights").mkdir(parents=True)
        for name in _SHIPPED:
            if (BUNDLE / name).is_dir():
                left_out = shutil.ignore_patterns("__pycache__", ".*")
                shutil.copytree(BUNDLE / name, root / name, symlinks=True, ignore=left_out)
            else:
                shutil.copy(BUNDLE / name, root)
        if weights:
            shutil.copyfile(weights, root / "weights" / "weights.pkl")
        download_wheels(target, BUNDLE / "requirements.txt", root / "wheels", torch_index)
        about = {"arch": target.arch, "python": target.python, "packages": target.packages}
        about["glibc"] = target.glibc
        torch_npu = target.stack and target.stack.torch_npu
        write_json({**stamp(PACK), **about, "torch_npu": torch_npu}, root / "pack.json")
        files = sorted(path for path in root.rglob("*") if path.is_file())
        sums = "".join(f"{file_sha256(path)}  {path.relative_to(root)}\n" for path in files)
        (root / "SHA256SUMS").write_text(sums, "utf-8")
        with atomic_output(archive) as partial:
            # Wheels and weights hardly compress, so the fastest level is enough.
            if archive.suffix == ".tar":
                tar = tarfile.open(partial, "w")
            else:
                tar = tarfile.open(partial, "w:gz", compresslevel=1)
            with tar:
                tar.add(root, FOLDER_NAME, filter=_without_owner)
        return sorted(path.name for path in (root / "wheels").iterdir())


def pip_command(target: Target, action: str) -> list[str]:
    """Start a pip command that takes only wheels, and chooses them as the target would."""
    manylinux = [f"manylinux_2_{minor}" for minor in range(numbers(target.glibc)[1], 16, -1)]
    command = [sys.executable, "-c", _PIP_AS_TARGET, target.arch, target.python, action]
    command += ["--quiet", "--only-binary=:all:", "--python-version", target.python]
    tags = (*manylinux, "manylinux2014", "linux")
    return command + [f"--platform={tag}_{target.arch}" for tag in tags]


def download_wheels(
    target: Target, requirements: Path, folder: Path, torch_index: str | None = None
) -> None:
    command = pip_command(target, "download")
    if torch_index or target.packages[0].endswith("+cpu"):
        command += ["--extra-index-url", torch_index or TORCH_CPU_INDEX]
    command += ["--dest", str(folder), "-r", str(requirements), *target.packages, *BUILD_TOOLS]
    log.info("downloading wheels for %s and Python %s", target.arch, target.python)
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        raise ProteinBertError(f"pip could not get the wheels:\n{done.stderr.strip()[-1500:]}")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
