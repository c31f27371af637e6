"""Which torch, torch_npu and NumPy go with which CANN, from stacks.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import ProteinBertError, warn

TABLE = json.loads(Path(__file__).with_name("stacks.json").read_bytes())
KNOWN_GOOD = "known-good"
ARCHITECTURES = ("aarch64", "x86_64")
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OLDEST_TORCH, NEWEST_TORCH = "2.5.1", TABLE["plain_torch"]  # the range in requirements.txt


def numbers(version: str, count: int = 2) -> tuple[int, ...]:
    """8.3.RC1 is (8, 3)."""
    return tuple(map(int, re.findall(r"\d+", version)[:count]))


def torch_for(torch_npu: str) -> str:
    return ".".join(map(str, numbers(torch_npu, 3)))


def is_supported(torch: str) -> bool:
    return numbers(OLDEST_TORCH, 3) <= numbers(torch, 3) <= numbers(NEWEST_TORCH, 3)


def pythons_up_to(newest: str) -> list[str]:
    return [f"3.{minor}" for minor in range(10, numbers(newest)[1] + 1)]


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


def _stack(row: dict[str, str], torch_npu: str, arch: str | None) -> Stack:
    """CANN decides NumPy and limits Python. The release's wheels limit Python and glibc."""
    listed = TABLE["torch_npu_wheels"]
    alike = [name for name in listed if torch_for(name) == torch_for(torch_npu)]
    if not alike:
        raise ProteinBertError(
            f"torch_npu {torch_npu} is unknown. There are releases for torch "
            f"{', '.join(dict.fromkeys(map(torch_for, listed)))}"
        )
    if torch_npu not in listed:
        warn(f"torch_npu {torch_npu} is unknown, so it gets only Pythons that {alike[0]} has too")
    wheels = [
        listed[name][each]
        for name in ([torch_npu] if torch_npu in listed else alike)
        for each in ([arch] if arch else ARCHITECTURES)
    ]
    newest_python = min((limit["newest_python"] for limit in [row, *wheels]), key=numbers)
    glibc = max((wheel["glibc"] for wheel in wheels), key=numbers)
    return Stack(row["cann"], torch_npu, row["numpy"], newest_python, glibc)


STACKS = [_stack(row, row["torch_npu"], None) for row in TABLE["stacks"]]


def choose_stack(cann: str | None, override: str | None = None, arch: str | None = None) -> Stack:
    """For a CANN version, which may be unreadable. `override` names a torch_npu version.

    Without `arch`, the limits on Python and glibc are those that hold on both architectures.
    """
    rows = TABLE["stacks"]
    earlier = [row for row in rows if cann and numbers(row["cann"]) <= numbers(cann)]
    if override:
        return _stack(earlier[-1] if earlier else rows[0], _named_version(override), arch)
    if not cann or not earlier or numbers(earlier[-1]["cann"], 1) != numbers(cann, 1):
        raise ProteinBertError(
            (f"CANN {cann} is unknown" if cann else "CANN's version cannot be read")
            + f". This bundle knows CANN {', '.join(stack.cann for stack in STACKS)}. Install one "
            "of those, or pass --torch-npu VERSION (2.5.1 or later) by Huawei's table at "
            "github.com/Ascend/pytorch"
        )
    if numbers(earlier[-1]["cann"]) != numbers(cann):
        warn(
            f"CANN {cann} is unknown, so it gets the packages of {earlier[-1]['cann']}; "
            "--torch-npu VERSION overrides that"
        )
    return _stack(earlier[-1], earlier[-1]["torch_npu"], arch)


def paired_versions(cann: str) -> list[str]:
    """List the torch_npu releases known to go with it; none for an unknown CANN."""
    key = ".".join(map(str, numbers(cann)))
    paired = [stack.torch_npu for stack in STACKS if stack.cann == key]
    paired += TABLE["also_paired"].get(key, [])
    if TABLE["known_good"]["cann"] == key:
        paired.append(TABLE["known_good"]["torch_npu"])
    return paired


def _named_version(override: str) -> str:
    version = TABLE["known_good"]["torch_npu"] if override == KNOWN_GOOD else override
    if not re.fullmatch(r"\d+\.\d+\.\d+(\.post\d+)?", version) or not is_supported(version):
        raise ProteinBertError(
            f"--torch-npu must be {KNOWN_GOOD} or a version from {OLDEST_TORCH} on, up to "
            f"{NEWEST_TORCH}, not {version!r}"
        )
    return version
