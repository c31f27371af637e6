"""Check this machine, and give the fix for each problem.

It looks at the driver, CANN, packages and weights, then runs the parity self-check and a training
step on the device. It works even if torch does not import.

examples:
  proteinbert doctor
  proteinbert doctor --report report.json
"""

import argparse
import os
import platform
import sys

from .. import options
from ..running import CHECK_FAILED, DONE, print_json, print_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the list")
    options.add_device(parser)
    options.add_weights(parser)
    parser.add_argument(
        "--report",
        metavar="F.json",
        help="also write a file for a bug report, without sequences, user names or tokens",
    )


def run(args: argparse.Namespace) -> int:
    from ...deploy.doctor.checks import PROBLEM, WARNING, Facts
    from ...deploy.doctor.examine import examine
    from ...deploy.doctor.report import write_report
    from ...files.outputs import output_path

    inputs = [args.weights] if args.weights else []
    target = None if args.report is None else output_path(args.report, [".json"], inputs)
    checks = []
    facts: Facts = {}
    for check in examine(args.device, args.weights, facts):
        checks.append(check)
        if not args.json:
            print_lines([f"{check.status:8}{check.name}: {check.detail}"])
            if check.fix:
                print_lines([f"{'':8}fix: {check.fix}"])
    n_problems = sum(check.status == PROBLEM for check in checks)
    if target:
        write_report(checks, facts, target, args.weights)
        print(f"the report is in {target}", file=sys.stderr)
    if args.json:
        system = {"platform": platform.platform(), "python": sys.version, "program": sys.executable}
        variables = {name: value for name, value in os.environ.items() if name in _VARIABLES}
        doubts = [f"{check.name}: {check.detail}" for check in checks if check.status == WARNING]
        report = {"checks": [check._asdict() for check in checks], "warnings": doubts}
        print_json({"passed": not n_problems, **report, **system, "variables": variables})
    else:
        print(f"problems found: {n_problems}")
    return CHECK_FAILED if n_problems else DONE


# Named one by one, so that no secret reaches a report.
_VARIABLES = (
    *("ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    *("LD_LIBRARY_PATH", "PYTHONPATH", "PROTEINBERT_MODELS_DIR"),
)
