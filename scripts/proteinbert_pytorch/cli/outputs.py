"""Checks the files that a command will write, before its long work."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from ..data.files import output_path

_READ = ("input", "weights", "baseline", "reference", "candidate")


def check_output(args: argparse.Namespace, path: str, suffixes: Iterable[str]) -> Path:
    return output_path(path, suffixes, filter(None, (vars(args).get(name) for name in _READ)))


def check_plot(args: argparse.Namespace) -> Path | None:
    return check_output(args, args.plot, [".png", ".svg", ".pdf"]) if args.plot else None
