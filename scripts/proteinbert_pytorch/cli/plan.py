"""Prints the install plan as shell assignments, for setup.sh. It runs before any install."""

import argparse
import shlex

from ..deploy.plan import plan
from .running import DONE, run_command


def run(args: argparse.Namespace) -> int:
    for name, value in plan(**vars(args)).items():
        quoted = shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"
        print(f"{name}={quoted}")
    return DONE


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option in ("--cann", "--torch-npu", "--device", "--pack", "--image-python"):
        parser.add_argument(option, default="")
    parser.add_argument("--keep-torch", action="store_true")
    raise SystemExit(run_command(run, parser.parse_args()))
