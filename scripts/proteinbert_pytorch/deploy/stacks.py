"""Which torch, torch_npu and NumPy go with which CANN, from stacks.json."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import ProteinBertError, warn

TABLE = json.loads(Path(__file__).with_name("stacks.json").read_bytes())
KNOWN_GOOD = "known-good"
ARCHITECTURES = ("aarch64", "x86_64")
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def numbers(version: str, count: int = 2) -> tuple[int, ...]:
    """8.3.RC1 is (8, 3)."""
    return tuple(map(int, re.findall(r"\d+", version)[:count]))


def torch_for(torch_npu: str) -> str:
    return ".".join(map(str, numbers(torch_npu, 3)))


@dataclass(frozen=True)
class Stack:
    cann: str
    torch_npu: str
    numpy: str
    newest_python: str
    glibc: str

    @property
    def torch(self) -> str:
        return torch_for(self.torch_npu)

    def requirements(self, arch: str) -> list[str]:
        # torch_npu refuses a CUDA build, which is what PyPI has for x86_64, and from 2.11 for both.
        build = "+cpu" if arch == "x86_64" or numbers(self.torch) >= (2, 11) else ""
        pinned = [f"torch=={self.torch}{build}", f"torch-npu=={self.torch_npu}"]
        return [*pinned, f"numpy{self.numpy}", *TABLE["undeclared"]]


STACKS = [Stack(**row) for row in TABLE["stacks"]]


def choose_stack(cann: str | None, override: str | None = None) -> Stack:
    """For a CANN version, which may be unreadable. `override` names a torch_npu version."""
    earlier = [stack for stack in STACKS if cann and numbers(stack.cann) <= numbers(cann)]
    if override:
        return _overridden(earlier[-1] if earlier else STACKS[0], override)
    if not cann or not earlier or numbers(earlier[-1].cann, 1) != numbers(cann, 1):
        raise ProteinBertError(
            (f"CANN {cann} is unknown" if cann else "CANN's version cannot be read")
            + f". This bundle knows CANN {', '.join(stack.cann for stack in STACKS)}. Install one "
            "of those, or pass --torch-npu VERSION (2.5.1 or later) by Huawei's table at "
            "github.com/Ascend/pytorch"
        )
    if numbers(earlier[-1].cann) != numbers(cann):
        warn(
            f"CANN {cann} is unknown, so it gets the packages of {earlier[-1].cann}; "
            "--torch-npu VERSION overrides that"
        )
    return earlier[-1]


def paired_versions(cann: str) -> list[str]:
    """List the torch_npu releases known to go with it; none for an unknown CANN."""
    key = ".".join(map(str, numbers(cann)))
    paired = [stack.torch_npu for stack in STACKS if stack.cann == key]
    paired += TABLE["also_paired"].get(key, [])
    if TABLE["known_good"]["cann"] == key:
        paired.append(TABLE["known_good"]["torch_npu"])
    return paired


def _overridden(usual: Stack, version: str) -> Stack:
    version = TABLE["known_good"]["torch_npu"] if version == KNOWN_GOOD else version
    if not re.fullmatch(r"\d+\.\d+\.\d+(\.post\d+)?", version) or numbers(version, 3) < (2, 5, 1):
        raise ProteinBertError(
            f"--torch-npu must be {KNOWN_GOOD} or a version from 2.5.1 on, not {version!r}"
        )
    # CANN decides NumPy, and the torch release decides Python and glibc.
    like = [stack for stack in STACKS if numbers(stack.torch) <= numbers(version)][-1]
    newest = min(usual.newest_python, like.newest_python, key=numbers)
    return replace(usual, torch_npu=version, newest_python=newest, glibc=like.glibc)
