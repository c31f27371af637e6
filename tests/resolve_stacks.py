"""Have pip resolve what setup.sh installs, with requirements.txt, from the real wheels' metadata.

It takes each CANN row of stacks.json, the known-good stack and each torch without Ascend: for every
Python that it allows, on x86_64 and aarch64, at the oldest glibc that it allows. For every listed
torch_npu release, it also looks that up in the index's list of wheels.

`torch==X+cpu` is on PyTorch's own index, which is not asked. PyPI's torch X, less its CUDA
requirements, stands in. That checks every other package, but not that the +cpu wheel exists.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pip._internal.models.index import PyPI

from hollow_index import HollowIndex
from proteinbert_pytorch.deploy.pack import BUILD_TOOLS, BUNDLE, Target, pip_command
from proteinbert_pytorch.deploy.plain_torch import BUILDS
from proteinbert_pytorch.deploy.stacks import (
    ARCHITECTURES,
    TABLE,
    choose_stack,
    numbers,
    pythons_up_to,
)

DEFAULT_INDEX = os.environ.get("PIP_INDEX_URL", PyPI.simple_url)
_AT_ONCE = 8  # they mostly wait for the index


def targets(*, also_paired: bool) -> Iterator[Target]:
    pairs = [(row["cann"], row["torch_npu"]) for row in [*TABLE["stacks"], TABLE["known_good"]]]
    if also_paired:
        pairs += [(cann, name) for cann, names in TABLE["also_paired"].items() for name in names]
    for cann, torch_npu in pairs:
        for arch in ARCHITECTURES:
            stack = choose_stack(cann, torch_npu, arch)
            for python in pythons_up_to(stack.newest_python):
                yield Target(arch, python, stack.glibc, stack)
    for build in BUILDS:
        for python in pythons_up_to(build.newest_python):
            yield Target(build.arch, python, build.glibc, None, build.torch)


@contextlib.contextmanager
def recent_pip() -> Iterator[str]:
    """Yield its folder. It resolves twice as fast as the pip that comes with Python 3.11."""
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--compile", "pip>=26"]
        subprocess.run([*install, "--target", folder], check=True)
        yield folder


def resolve(target: Target, index_url: str, pip_folder: str = "") -> str | None:
    """Return pip's complaint, if it has one."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    environment |= {
        "PIP_CONFIG_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
        "PYTHONPATH": pip_folder,
    }
    build = "cpu" if target.packages[0].endswith("+cpu") else "pypi"
    with tempfile.TemporaryDirectory() as folder:
        command = [*pip_command(target, "download"), "--dest", folder, "--no-cache-dir"]
        command += ["--index-url", f"{index_url}/{target.arch}/{target.python}/{build}"]
        command += ["--disable-pip-version-check", "--timeout", "180"]
        command += ["-r", str(BUNDLE / "requirements.txt"), *target.packages, *BUILD_TOOLS]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else None


def missing_wheels(index: HollowIndex) -> Iterator[str]:
    """Name what the list of torch_npu releases promises, and the index does not have."""
    names = " ".join(index.wheels("torch-npu"))
    for version, by_arch in TABLE["torch_npu_wheels"].items():
        for arch, limits in by_arch.items():
            for python in pythons_up_to(limits["newest_python"]):
                tag = f"cp{python.replace('.', '')}"
                wheel = rf"torch_npu-{re.escape(version)}-{tag}-{tag}-manylinux_(2_\d+)_{arch}"
                glibcs = re.findall(wheel, names)
                if not any(numbers(glibc) <= numbers(limits["glibc"]) for glibc in glibcs):
                    yield f"torch_npu {version}, {arch}, Python {python}, glibc {limits['glibc']}"


def describe(target: Target) -> str:
    cann = f"CANN {target.stack.cann}" if target.stack else "no Ascend"
    machine = f"{target.arch}, Python {target.python}, glibc {target.glibc}"
    return f"{cann}, {machine}: {' '.join(target.packages[:2])}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--all", action="store_true", help="resolve Huawei's other pairs too")
    parser.add_argument(
        "--index-url",
        default=DEFAULT_INDEX,
        help="a mirror of PyPI that answers in JSON",
    )
    args = parser.parse_args()
    start, index = time.monotonic(), HollowIndex(args.index_url)
    missing = list(missing_wheels(index))
    for wheel in missing:
        print(f"NO WHEEL  {wheel}")
    chosen, n_failed = list(targets(also_paired=args.all)), 0
    with recent_pip() as pip, index.serving() as url, ThreadPoolExecutor(_AT_ONCE) as pool:
        complaints = pool.map(lambda target: resolve(target, url, pip), chosen)
        for target, complaint in zip(chosen, complaints, strict=True):
            print(f"{'FAILED' if complaint else 'resolved':10}{describe(target)}", flush=True)
            if complaint:
                n_failed += 1
                print(complaint)
    n_stand_ins = sum(target.packages[0].endswith("+cpu") for target in chosen)
    print(
        f"{len(chosen) - n_failed} of {len(chosen)} resolved in {time.monotonic() - start:.0f} s. "
        f"{n_stand_ins} used a stand-in for torch's +cpu wheel, which was NOT checked. Among "
        f"{len(TABLE['torch_npu_wheels'])} torch_npu releases, {len(missing)} wheels are missing."
    )
    return 1 if n_failed or missing else 0


if __name__ == "__main__":
    raise SystemExit(main())
