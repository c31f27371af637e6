"""Writes the doctor's findings as one file that can be attached to a public bug report."""

import platform
from collections.abc import Sequence
from pathlib import Path

from ... import __version__
from ...files.formats import DOCTOR_REPORT, stamp
from ...files.outputs import write_json
from ..machine import find_cann
from .checks import PROBLEM, REQUIRED, Check, Facts, cuda_of_torch, installed_version
from .redaction import redact

_FACTS = ("driver", "chip", "device", "computed_precision", "first_differing_layer")


def write_report(checks: Sequence[Check], facts: Facts, target: Path, weights: str | None) -> None:
    cann = find_cann()
    files = [Path(weights)] if weights and weights != "seeded" else []
    versions = {
        "proteinbert": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} on {platform.machine()}",
        "glibc": platform.libc_ver()[1] or None,
        "cann": cann.version if cann else None,
        "cuda_of_torch": cuda_of_torch(),
        **{name: installed_version(name) for name in ("torch-npu", *REQUIRED)},
    }
    # Only these two hold text from elsewhere: paths, and the errors of other programs.
    results = [
        check._replace(detail=redact(check.detail, files), fix=check.fix and redact(check.fix))
        for check in checks
    ]
    report = {
        **stamp(DOCTOR_REPORT),
        "passed": all(check.status != PROBLEM for check in checks),
        "versions": versions,
        **{name: facts.get(name) for name in _FACTS},
        "checks": [check._asdict() for check in results],
    }
    write_json(report, target)
