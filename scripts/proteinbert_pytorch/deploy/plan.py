"""Decides what setup.sh installs."""

import json
import platform
from pathlib import Path

from ..errors import ProteinBertError
from ..runtime.host import has_cards
from .machine import PREFIXES, find_cann
from .stacks import ARCHITECTURES, KNOWN_GOOD, TABLE, choose_stack, numbers

PLAIN_TORCH = f"torch=={TABLE['plain_torch']}"
_NEWEST_PLAIN_PYTHON = 14


def plan(*, cann: str, torch_npu: str, device: str, pack: str) -> dict[str, str | list[str]]:
    packed = json.loads(Path(pack).read_bytes()) if pack else {}
    if packed and packed["arch"] != platform.machine():
        raise ProteinBertError(
            f"this pack is for {packed['arch']}, and this machine is {platform.machine()}"
        )
    override = torch_npu or packed.get("torch_npu")
    kind = device.partition(":")[0]
    found = find_cann(cann) if cann or override or kind in ("auto", "npu") else None
    if found is None and (override or kind == "npu" or (kind == "auto" and has_cards())):
        raise ProteinBertError(
            f"an NPU needs CANN, and there is none in {', '.join(PREFIXES)}. Install its toolkit "
            "and kernels, or name its folder with --cann DIR. `--device cpu` sets up without it"
        )
    chosen: dict[str, str | list[str]] = {
        "stack": "PyTorch, without Ascend",
        "set_env": "",
        "packages": [PLAIN_TORCH],
        "oldest_python": "10",
        "newest_python": str(_NEWEST_PLAIN_PYTHON),
    }
    if found:
        if packed and not override:
            raise ProteinBertError(
                "this pack has no torch_npu. Make one with `proteinbert pack --cann "
                f"{found.version}`, or pass --device cpu"
            )
        arch, stack = platform.machine(), choose_stack(found.version, override)
        if arch not in ARCHITECTURES or found.arch not in (None, arch):
            raise ProteinBertError(f"{found.home} is for {found.arch}, and this machine is {arch}")
        glibc = platform.libc_ver()[1]
        if glibc and numbers(glibc) < numbers(stack.glibc):
            raise ProteinBertError(
                f"torch_npu {stack.torch_npu} needs glibc {stack.glibc}, and this machine has "
                f"{glibc}. Pass --torch-npu {KNOWN_GOOD}"
            )
        chosen |= {
            "stack": f"CANN {found.version or 'of unknown version'} on {arch}, in {found.home}",
            "set_env": str(found.set_env),
            "packages": stack.requirements(arch),
            "newest_python": str(numbers(stack.newest_python)[1]),
        }
    if packed:
        minor = str(numbers(packed["python"])[1])
        chosen |= {"packages": packed["packages"], "oldest_python": minor, "newest_python": minor}
    return chosen
