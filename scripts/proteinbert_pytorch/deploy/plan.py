"""Decides what setup.sh installs."""

import json
import platform
from pathlib import Path
from typing import Any

from ..errors import ProteinBertError, bullet_list, warn
from ..runtime.host import has_cards
from .kept_torch import Installed, check_works, installed_in
from .machine import PREFIXES, Cann, find_cann
from .nvidia import Card, find_cards
from .plain_torch import build_for_cards, builds_for
from .stacks import ARCHITECTURES, KNOWN_GOOD, TABLE, choose_stack, numbers

PLAIN_TORCH = f"torch=={TABLE['plain_torch']}"

Plan = dict[str, str | list[str]]


def plan(
    *,
    cann: str,
    torch_npu: str,
    device: str,
    pack: str,
    image_python: str = "",
    keep_torch: bool = False,
) -> Plan:
    """A working torch_npu in `image_python` is kept. `keep_torch` insists, and for any torch."""
    packed = _read_pack(pack, torch_npu) if pack else {}
    kind = device.partition(":")[0]
    found = _cann(cann, torch_npu, kind, packed)
    cards = [] if found else find_cards()
    if kind == "auto" and (found or cards):
        device = "npu" if found else "cuda"  # by name, so that nothing falls back to the CPU
    chosen: Plan = {
        "stack": _describe(found, cards),
        "set_env": str(found.set_env) if found else "",
        "device": device,
        "oldest_python": "10",
        "kept_folders": [],
    }
    needed_cards = cards if device.startswith("cuda") else []
    # Trying the CPU must not cost an image its torch_npu either.
    may_keep = image_python and (found or kind == "cpu") and not torch_npu and not packed
    if keep_torch or may_keep:
        if kept := _kept(image_python, found, insist=keep_torch):
            return chosen | {
                "stack": f"{chosen['stack']}; keeping {kept}",
                "packages": kept.requirements(),
                "newest_python": "99",
                "kept_folders": kept.folders,
            }
    if packed:
        return chosen | _from_pack(packed, found, needed_cards)
    if found:
        return chosen | _for_ascend(found, torch_npu)
    return chosen | _without_ascend(cards, must_run_them=bool(needed_cards))


def _read_pack(path: str, torch_npu: str) -> dict[str, Any]:
    packed = json.loads(Path(path).read_bytes())
    if packed["arch"] != platform.machine():
        raise ProteinBertError(
            f"this pack is for {packed['arch']}, and this machine is {platform.machine()}"
        )
    if torch_npu and choose_stack(None, torch_npu).torch_npu != packed.get("torch_npu"):
        raise ProteinBertError(
            f"this pack does not hold that torch_npu: make one with --torch-npu {torch_npu}"
        )
    return packed


def _cann(named: str, torch_npu: str, kind: str, packed: dict[str, Any]) -> Cann | None:
    if not (named or torch_npu or kind in ("auto", "npu")):
        return None
    found, arch = find_cann(named), platform.machine()
    if found and (arch not in ARCHITECTURES or found.arch not in (None, arch)):
        raise ProteinBertError(f"{found.home} is for {found.arch}, and this machine is {arch}")
    if not found and (torch_npu or packed.get("torch_npu") or kind == "npu" or has_cards()):
        without = "`--device cpu`, with no --torch-npu," if torch_npu else "`--device cpu`"
        raise ProteinBertError(
            f"an NPU needs CANN, and there is none in {', '.join(PREFIXES)}. Install its toolkit "
            f"and kernels, or name its folder with --cann DIR. {without} sets up without it"
        )
    return found


def _describe(cann: Cann | None, cards: list[Card]) -> str:
    if cann:
        version = cann.version or "of unknown version"
        return f"CANN {version} on {platform.machine()}, in {cann.home}"
    return f"PyTorch, for {_listed(cards)}" if cards else "PyTorch, without Ascend"


def _kept(python: str, cann: Cann | None, *, insist: bool) -> Installed | None:
    installed = installed_in(python)
    if not insist and "torch_npu" not in installed.versions:
        return None
    try:
        check_works(python, installed, cann.set_env if cann else None)
    except ProteinBertError as error:
        if insist:
            raise ProteinBertError(
                f"the torch cannot be kept: {error}. To install one, name a Python with --python, "
                "without --keep-torch"
            ) from error
        warn(f"{error}, so it is not kept")
        return None
    if numbers(numpy := installed.versions.get("numpy", "1.26")) < (1, 26):
        warn(f"NumPy {numpy} is too old to keep, so 1.26.4 is installed")
    return installed


def _for_ascend(cann: Cann, torch_npu: str) -> Plan:
    stack = choose_stack(cann.version, torch_npu, platform.machine())
    _check_glibc(stack.glibc, f"torch_npu {stack.torch_npu}", f"Pass --torch-npu {KNOWN_GOOD}")
    packages = stack.requirements(platform.machine())
    return {"packages": packages, "newest_python": _minor(stack.newest_python)}


def _without_ascend(cards: list[Card], *, must_run_them: bool) -> Plan:
    builds = builds_for(platform.machine(), _glibc())
    build = build_for_cards(builds, cards)
    if must_run_them and not build:
        raise ProteinBertError(
            f"no torch on PyPI runs {_listed(cards)}:\n{bullet_list([b.needs for b in builds])}\n"
            "Update the driver, or install a torch that runs it and pass --keep-torch. "
            "`--device cpu` sets up without the card"
        )
    build = build or builds[0]
    if must_run_them and (left_out := [card for card in cards if not build.runs(card)]):
        warn(f"{_listed(left_out)} cannot be used: {build.needs}")
    # To pip, == also matches a +cpu build that is installed already, and === does not.
    packages = [f"torch{'===' if must_run_them else '=='}{build.torch}"]
    return {"packages": packages, "newest_python": _minor(build.newest_python)}


def _from_pack(packed: dict[str, Any], cann: Cann | None, cards: list[Card]) -> Plan:
    if cann and not packed.get("torch_npu"):
        raise ProteinBertError(
            "this pack has no torch_npu. Make one with `proteinbert pack --cann "
            f"{cann.version}`, or pass --device cpu"
        )
    if packed.get("torch_npu"):
        stack = choose_stack(None, packed["torch_npu"], packed["arch"])
        _check_glibc(stack.glibc, "this pack's torch_npu", f"Pack --torch-npu {KNOWN_GOOD}")
    _check_glibc(packed.get("glibc", ""), "this pack", f"Make one with --glibc {_glibc()}")
    builds = builds_for(packed["arch"], _glibc())
    held = [build for build in builds if packed["packages"] == [f"torch=={build.torch}"]]
    if cards and not build_for_cards(held, cards):
        better = build_for_cards(builds, cards)
        fix = f"Make a pack with `--torch {better.torch}`" if better else "Update the driver"
        raise ProteinBertError(
            f"this pack's {packed['packages'][0]} cannot run {_listed(cards)}. {fix}, or pass "
            "--device cpu"
        )
    minor = _minor(packed["python"])
    return {"packages": packed["packages"], "oldest_python": minor, "newest_python": minor}


def _check_glibc(needed: str, subject: str, fix: str) -> None:
    if _glibc() and numbers(_glibc()) < numbers(needed):
        raise ProteinBertError(
            f"{subject} needs glibc {needed}, and this machine has {_glibc()}. {fix}"
        )


def _glibc() -> str:
    library, version = platform.libc_ver()
    return version if library == "glibc" else ""


def _listed(cards: list[Card]) -> str:
    return " and ".join(dict.fromkeys(map(str, cards)))


def _minor(python: str) -> str:
    return str(numbers(python)[1])
