#!/usr/bin/env python3
"""Convert the official ProteinBERT pickle to a PyTorch file: `proteinbert convert` as a script.

examples:
  python deploy_toolkit/convert_weights.py          # the published weights
  python deploy_toolkit/convert_weights.py --input X.pkl --output Y.pt
"""

import importlib.util
import sys
from pathlib import Path

# The package is in this folder (a kit), beside it (the bundle), or installed.
sys.path[:0] = [str(folder / "scripts") for folder in Path(__file__).resolve().parents[:2]]
if not importlib.util.find_spec("proteinbert_pytorch"):
    sys.stderr.write(
        "error: proteinbert_pytorch is not installed, and this folder does not hold it. In the "
        "bundle, run `proteinbert kit --output DIR`, and copy that folder here instead\n"
    )
    sys.exit(2)

from proteinbert_pytorch.cli.commands import convert
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    convert.add_arguments(parser)
    sys.exit(run_command(convert.run, parser.parse_args()))
