"""Write a small copy of deploy_toolkit that runs alone on a server.

There, run `bash setup.sh` in it. It needs a pip index; for a machine with none, use `pack`.

example:
  proteinbert kit --output proteinbert-kit
"""

import argparse
from pathlib import Path

from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", required=True, help="a new or empty folder")


def run(args: argparse.Namespace) -> int:
    from ...deploy.kit import write_kit

    folder = Path(args.output).expanduser()
    files = write_kit(folder)
    size = sum(path.stat().st_size for path in files)
    print_json({"output": str(folder), "files": len(files), "bytes": size})
    return DONE
