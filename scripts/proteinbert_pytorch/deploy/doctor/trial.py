"""Tries the real thing, a step at a time. Prints each step's name, and then its result, as JSON.

It runs in a process of its own, because a broken stack can crash the one that imports it.
"""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

from ...errors import ProteinBertError
from .checks import OK, PROBLEM, WARNING, Check

_REPORT = "attach the output of `proteinbert doctor --json` to a report"


def _torch() -> str:
    import torch

    return f"{torch.__version__} imports"


def _weights(source: str | None) -> str:
    from ...convert_weights import read_weights

    weights = read_weights(source)
    return f"origin: {weights.origin}; SHA-256 of the values {weights.sha256}"


def _device(choice: str) -> str:
    from ...runtime.device import device_name, select_device

    device = select_device(choice)
    return f"{device} ({device_name(device)})"


def _parity(choice: str) -> str:
    from ...inference import load
    from ...parity.recording import STORED, read_recording
    from ...parity.selfcheck import run_checks

    checks = list(run_checks(load("seeded", device=choice), read_recording(STORED)))
    worst = max(check.difference.relative_l2 for check in checks)
    detail = f"worst relative L2 against the official package: {worst:.1e}"
    if not all(check.passed for check in checks):
        raise ProteinBertError(detail)
    return detail


def _training(choice: str) -> str:
    """A step and a second loss, which must be the CPU's."""
    from ...convert_weights import read_weights
    from ...datasets.benchmarks import load_benchmark
    from ...finetune import prepare
    from ...runtime.device import select_device
    from ...spec.tasks import SYNTHETIC
    from ...training.recipe import Recipe

    splits, weights = load_benchmark(SYNTHETIC).capped(2, seed=0), read_weights("seeded")
    recipe = Recipe(head_stage=False, max_epochs=1, final_epochs=0, dropout=0, lr=1e-6)
    epochs = [
        next(prepare(weights, splits, recipe, device)[1].epochs())
        for device in dict.fromkeys([select_device(choice), select_device("cpu")])
    ]
    detail = f"loss {epochs[0].loss:.5f}, then {epochs[0].valid_loss:.5f} on validation"
    if not math.isclose(epochs[0].valid_loss, epochs[-1].valid_loss, rel_tol=1e-3):
        raise ProteinBertError(f"{detail}, where the CPU has {epochs[-1].valid_loss:.5f}")
    return detail


def _attempt(
    name: str, fix: str, step: Callable[..., str], *args: Any, failure: str = PROBLEM
) -> bool:
    print(json.dumps(name), flush=True)
    try:
        check = Check(name, OK, step(*args))
    except Exception as error:
        kind = "" if isinstance(error, ProteinBertError) else f"{type(error).__name__}: "
        check = Check(name, failure, f"{kind}{error}"[:1000], fix)
    print(json.dumps(check), flush=True)
    return check.status == OK


def main(choice: str, source: str) -> None:
    if not _attempt("torch", "run `bash setup.sh` again, and source env.sh", _torch):
        return
    fix = "run `proteinbert download` and `proteinbert convert`, or `bash setup.sh --weights FILE`"
    from ...weights import published

    present = source or published.converted_path().exists() or published.pickle_path().exists()
    _attempt("weights", fix, _weights, source or None, failure=PROBLEM if present else WARNING)
    if _attempt("device", "fix the problems above, or use --device cpu", _device, choice):
        fix = (
            f"do not trust this device. `proteinbert trace` and `compare` name the cause; {_REPORT}"
        )
        _attempt("parity", fix, _parity, choice)
        _attempt("training", _REPORT, _training, choice)


if __name__ == "__main__":
    main(*sys.argv[1:])
