"""Runs every check, whatever the earlier ones found."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ...files.paths import file_sha256
from ...runtime.host import has_cards
from ...weights import published
from ..machine import find_cann
from ..nvidia import find_cards
from .ascend import check_ascend
from .checks import OK, PROBLEM, SKIPPED, WARNING, Check, Facts, check_packages, installed_version
from .nvidia import check_nvidia

_TRIAL_STEPS = ("torch", "weights", "device", "libraries", "parity", "training")
_TRIAL_SECONDS = 900


def examine(device: str, weights: str | None, facts: Facts | None = None) -> Iterator[Check]:
    """Also fills `facts`, as they come to light."""
    facts = {} if facts is None else facts
    yield check_packages()
    cann, cards = find_cann(), find_cards()
    if cann or has_cards() or installed_version("torch-npu") or device.startswith("npu"):
        for check in check_ascend(cann, facts):
            is_beside_the_point = check.status == PROBLEM and device.startswith(("cpu", "cuda"))
            yield check._replace(status=WARNING) if is_beside_the_point else check
    else:
        yield Check("Ascend", SKIPPED, "this machine has no Ascend card, CANN or torch_npu")
    if cards:
        is_wanted = device.startswith("cuda") or (device == "auto" and not has_cards())
        check = check_nvidia(cards)
        yield check if is_wanted or check.status == OK else check._replace(status=WARNING)
        if is_wanted or not facts.get("driver"):
            facts |= {"driver": cards[0].driver, "chip": cards[0].name}
        if is_wanted and device == "auto":
            device = "cuda"  # or the trial could pass on the CPU
    yield from _published_file()
    yield from _trial(device, weights, facts)


def _published_file() -> Iterator[Check]:
    path = published.pickle_path()
    try:
        found = file_sha256(path)
    except FileNotFoundError:
        return
    except OSError as error:
        yield Check("published file", PROBLEM, str(error), "make it a file that this user can read")
        return
    if found == published.FILE_SHA256:
        yield Check("published file", OK, f"{path} has the published SHA-256")
    else:
        detail = f"{path} has SHA-256 {found}, not the published {published.FILE_SHA256}"
        yield Check("published file", PROBLEM, detail, "run `proteinbert download --force`")


def _trial(device: str, weights: str | None, facts: Facts) -> Iterator[Check]:
    # CANN's own entries in PYTHONPATH must stay.
    paths = [str(Path(__file__).resolve().parents[3]), os.environ.get("PYTHONPATH")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    command = [sys.executable, "-m", f"{__package__}.trial", device, weights or ""]
    try:
        done = subprocess.run(command, capture_output=True, env=environment, timeout=_TRIAL_SECONDS)
        output, ending = done.stdout, f"it ended with status {done.returncode}"
        # Whole lines, since a report could not tell what half of a path or a token was.
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-6:]
        ending += ": " + "\n".join(last_lines)
        crashed = done.returncode != 0
    except subprocess.TimeoutExpired as late:
        output, ending, crashed = late.stdout or b"", f"no end after {_TRIAL_SECONDS} s", True
    results, current = {}, _TRIAL_STEPS[0]
    for line in output.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # CANN prints to stdout too
            if (message := json.loads(line)) in _TRIAL_STEPS:
                current = message
            elif isinstance(message, dict):
                facts |= message.get("facts", {})
            else:
                results[current] = Check(*message)
    if crashed:
        fix = "fix any problems above, and run `bash setup.sh` again"
        results[current] = Check(current, PROBLEM, ending, fix)
    for name in _TRIAL_STEPS:
        yield results.get(name, Check(name, SKIPPED, "an earlier step failed"))
