#!/usr/bin/env python3
"""Convert the official ProteinBERT pickle to a PyTorch file: `proteinbert convert` as a script.

examples:
  python deploy_toolkit/convert_weights.py          # the published weights
  python deploy_toolkit/convert_weights.py --input X.pkl --output Y.pt
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from proteinbert_pytorch.cli.commands import convert
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    convert.add_arguments(parser)
    sys.exit(run_command(convert.run, parser.parse_args()))
