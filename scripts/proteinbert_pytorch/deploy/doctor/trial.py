"""Tries the real thing, a step at a time. Prints each step's name, and then its result, as JSON.

It runs in a process of its own, because a broken stack can crash the one that imports it.
"""

import importlib
import json
import math
import sys
import textwrap
from collections.abc import Callable
from typing import Any

from ...errors import ProteinBertError
from .checks import OK, PROBLEM, WARNING, Check

_REPORT = "attach the file from `proteinbert doctor --report FILE.json` to a bug report"
# A module of each required package, chosen so that its compiled parts load.
LIBRARIES = {
    "biopython": "Bio.SeqIO",
    "h5py": "h5py",
    "matplotlib": "matplotlib.backends.backend_agg",
    "openpyxl": "openpyxl",
    "pyarrow": "pyarrow.parquet",
    "pyyaml": "yaml",
    "requests": "requests",
    "safetensors": "safetensors.torch",
    "scikit-learn": "sklearn.metrics",
    "scipy": "scipy.stats",
    "tqdm": "tqdm",
    "xopen": "xopen",
}


def _tell(**facts: str | None) -> None:
    print(json.dumps({"facts": facts}), flush=True)


def _torch() -> str:
    import torch

    return f"{torch.__version__} imports"


def _weights(source: str | None) -> str:
    from ...convert_weights import read_weights

    weights = read_weights(source)
    return f"origin: {weights.origin}; SHA-256 of the values {weights.sha256}"


def _device(choice: str) -> str | Check:
    from ...runtime.device import computed_precision, device_name, select_device

    device = select_device(choice)
    name, precision = device_name(device), computed_precision("fp32", device)
    _tell(device=str(device), computed_precision=precision)
    if device.type != "cpu":
        _tell(chip=name)
    if precision == "fp32":
        return f"{device} ({name})"
    detail = f"{device} ({name}) cannot compute in fp32, and is held to {precision}'s tolerance"
    return Check("device", WARNING, detail, "for fp32, use a newer chip or --device cpu")


def load_libraries() -> str:
    """Call this once the device is open: a library can fail only because torch_npu came first."""
    failures = []
    for package, module in LIBRARIES.items():
        try:
            importlib.import_module(module)
        except Exception as error:
            failures.append(f"{package} does not load ({error})")
            if "static TLS" in str(error):
                failures.append("name that library in LD_PRELOAD")
    if failures:
        raise ProteinBertError("; ".join(failures))
    return f"all {len(LIBRARIES)} load with the device open"


def _parity(choice: str) -> str:
    from ...inference import load
    from ...parity.recording import STORED, read_recording
    from ...parity.selfcheck import first_differing_layer, run_checks

    checks = list(run_checks(load("seeded", device=choice), read_recording(STORED)))
    worst = max(check.difference.relative_l2 for check in checks)
    detail = f"worst relative L2 against the official package: {worst:.1e}"
    if not all(check.passed for check in checks):
        layer = first_differing_layer(checks)
        _tell(first_differing_layer=layer)
        raise ProteinBertError(f"{detail}; first at {layer}" if layer else detail)
    return detail


def train_a_step(choice: str) -> str:
    """A step and a second loss, which must be the CPU's."""
    from ...convert_weights import read_weights
    from ...datasets.benchmarks import load_benchmark
    from ...finetune import prepare
    from ...parity.tolerance import TOLERANCES
    from ...runtime.device import computed_precision, select_device
    from ...spec.tasks import SYNTHETIC
    from ...training.recipe import Recipe

    splits, weights = load_benchmark(SYNTHETIC).capped(2, seed=0), read_weights("seeded")
    recipe = Recipe(head_stage=False, max_epochs=1, final_epochs=0, dropout=0, lr=1e-6)
    epochs = [
        next(prepare(weights, splits, recipe, device)[1].epochs())
        for device in dict.fromkeys([select_device(choice), select_device("cpu")])
    ]
    detail = f"loss {epochs[0].loss:.5f}, then {epochs[0].valid_loss:.5f} on validation"
    precision = computed_precision("fp32", select_device(choice))
    tolerance = 1e-3 if precision == "fp32" else TOLERANCES[precision].relative_l2
    if not math.isclose(epochs[0].valid_loss, epochs[-1].valid_loss, rel_tol=tolerance):
        raise ProteinBertError(f"{detail}, where the CPU has {epochs[-1].valid_loss:.5f}")
    return detail


def _attempt(
    name: str, fix: str, step: Callable[..., str | Check], *args: Any, failure: str = PROBLEM
) -> bool:
    print(json.dumps(name), flush=True)
    try:
        found = step(*args)
        check = found if isinstance(found, Check) else Check(name, OK, found)
    except Exception as error:
        kind = "" if isinstance(error, ProteinBertError) else f"{type(error).__name__}: "
        check = Check(name, failure, textwrap.shorten(f"{kind}{error}", 1000), fix)
    print(json.dumps(check), flush=True)
    return check.status != PROBLEM


def main(choice: str, source: str) -> None:
    if not _attempt("torch", "run `bash setup.sh` again, and source env.sh", _torch):
        return
    fix = "run `proteinbert download` and `proteinbert convert`, or `bash setup.sh --weights FILE`"
    from ...weights import published

    present = source or published.converted_path().exists() or published.pickle_path().exists()
    _attempt("weights", fix, _weights, source or None, failure=PROBLEM if present else WARNING)
    if _attempt("device", "fix the problems above, or use --device cpu", _device, choice):
        _attempt("libraries", f"run `bash setup.sh` again, or {_REPORT}", load_libraries)
        fix = (
            f"do not trust this device. `proteinbert trace` and `compare` name the cause; {_REPORT}"
        )
        _attempt("parity", fix, _parity, choice)
        _attempt("training", _REPORT, train_a_step, choice)


if __name__ == "__main__":
    main(*sys.argv[1:])
