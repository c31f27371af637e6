"""Checks the Ascend driver, CANN, and the packages that must match them."""

import os
import platform
import re
import shlex
import subprocess
from collections.abc import Iterator

from ...runtime.host import device_nodes
from .. import machine
from ..machine import Cann
from ..stacks import TABLE, numbers, paired_versions, torch_for
from .checks import OK, PROBLEM, WARNING, Check, Facts, cuda_of_torch, installed_version

_SET_UP = "run `bash setup.sh`, which picks the packages for this CANN"
_NPU_SMI_SECONDS = 30


def check_ascend(cann: Cann | None, facts: Facts | None = None) -> Iterator[Check]:
    yield _driver({} if facts is None else facts)
    yield from _permissions()
    yield _visible_devices()
    yield from _cann(cann)
    yield from _pairing(cann)


def _driver(facts: Facts) -> Check:
    facts["driver"] = machine.driver_version()
    fix = "install the Ascend driver and firmware; in a container, mount the driver and devices"
    try:
        done = subprocess.run(
            ["npu-smi", "info"], capture_output=True, timeout=_NPU_SMI_SECONDS, errors="replace"
        )
    except subprocess.TimeoutExpired:
        return Check("driver", PROBLEM, "npu-smi does not answer", "a card may be hung: reboot")
    except OSError:
        if device_nodes():
            detail = f"version {machine.driver_version() or 'unknown'}, but no npu-smi on PATH"
            return Check("driver", WARNING, detail, "add /usr/local/sbin to PATH, or mount it")
        return Check("driver", PROBLEM, "there is no npu-smi and no /dev/davinci device", fix)
    said = (done.stdout + done.stderr).strip()
    if done.returncode:
        if "-8005" in said:
            fix = "another container holds the card: stop it, or give this one other cards"
        return Check("driver", PROBLEM, f"npu-smi fails: {said[-300:]}", fix)
    if version := re.search(r"Version: *(\S+)", said):
        facts["driver"] = version[1]
    if chip := re.search(r"^\| *\d+ +((?:Ascend)?[39]\d0\w*)", said, re.MULTILINE):
        facts["chip"] = chip[1]  # until torch_npu gives the full name
    return Check("driver", OK, f"version {facts['driver']}")


def _permissions() -> Iterator[Check]:
    nodes = device_nodes()
    if closed := [str(node) for node in nodes if not os.access(node, os.R_OK | os.W_OK)]:
        fix = "have root run `usermod -aG HwHiAiUser USER`, and log in again"
        yield Check("permissions", PROBLEM, f"this user cannot open {', '.join(closed)}", fix)
    elif nodes:
        yield Check("permissions", OK, f"{len(nodes)} device files can be opened")


def _visible_devices() -> Check:
    name = "ASCEND_RT_VISIBLE_DEVICES"
    listed = os.environ.get(name)
    if listed is None or re.fullmatch(r"\d+(,\d+)*", listed):
        return Check("visible devices", OK, "all" if listed is None else f"{name}={listed}")
    detail = f"{name}={listed!r} names no card"
    return Check("visible devices", PROBLEM, detail, "unset it, or list numbers such as 0,1")


def _cann(cann: Cann | None) -> Iterator[Check]:
    if cann is None:
        detail = f"none is sourced, and there is none in {', '.join(machine.PREFIXES)}"
        fix = "install CANN's toolkit and kernels, then run `bash setup.sh` (with --cann DIR)"
        yield Check("CANN", PROBLEM, detail, fix)
        return
    if cann.arch not in (None, platform.machine()):
        fix = f"install CANN for {platform.machine()}"
        yield Check("CANN", PROBLEM, f"{cann.home} is for {cann.arch}", fix)
    else:
        yield Check("CANN", OK, f"{cann.version or 'unknown version'} in {cann.home}")
    if unset := [v for v in ("ASCEND_HOME_PATH", "ASCEND_OPP_PATH") if not os.environ.get(v)]:
        fix = f"run `source env.sh`, or `source {cann.set_env}`"
        yield Check("CANN environment", PROBLEM, f"{' and '.join(unset)} not set", fix)
    if not (cann.home / "opp/built-in/op_impl/ai_core/tbe/kernel").is_dir():
        fix = "install this chip's kernels package (from CANN 8.5, its ops package)"
        yield Check("CANN kernels", WARNING, f"none were found under {cann.home / 'opp'}", fix)


def _pairing(cann: Cann | None) -> Iterator[Check]:
    torch, torch_npu, numpy = map(installed_version, ("torch", "torch-npu", "numpy"))
    if torch_npu is None:
        yield Check("torch_npu", PROBLEM, "it is not installed", _SET_UP)
        return
    needed = torch_for(torch_npu)
    if (torch or "").partition("+")[0] != needed:
        detail = f"torch_npu {torch_npu} needs torch {needed}, not {torch}"
        yield Check("torch_npu", PROBLEM, detail, _SET_UP)
    elif cuda := cuda_of_torch():
        detail = f"torch {torch} is a CUDA build (CUDA {cuda}), which torch_npu refuses"
        yield Check("torch_npu", PROBLEM, detail, f"run `pip uninstall torch`, then {_SET_UP}")
    else:
        yield Check("torch_npu", OK, f"{torch_npu}, with torch {torch}")
    if cann and cann.version:
        paired, detail = (
            paired_versions(cann.version),
            f"CANN {cann.version}, torch_npu {torch_npu}",
        )
        if torch_npu in paired:
            yield Check("pairing", OK, detail)
        else:
            known = f"; it goes with {', '.join(paired)}" if paired else ""
            yield Check("pairing", WARNING, f"{detail} is no known pair{known}", _SET_UP)
        if numpy and numbers(numpy) >= (2,) and numbers(cann.version) < (9,):
            fix = "pip install numpy==1.26.4"
            yield Check("NumPy", PROBLEM, f"CANN {cann.version} fails with NumPy {numpy}", fix)
    if missing := [name for name in TABLE["undeclared"] if not installed_version(name)]:
        detail = f"CANN needs these without saying so: {', '.join(missing)}"
        yield Check("CANN's packages", PROBLEM, detail, f"pip install {shlex.join(missing)}")
