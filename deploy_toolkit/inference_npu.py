#!/usr/bin/env python3
"""Embed proteins on an NPU, a CUDA GPU or a CPU: `proteinbert embed` as a script, with defaults.

examples:
  python deploy_toolkit/inference_npu.py            # the example proteins, to embeddings.npz
  python deploy_toolkit/inference_npu.py proteins.fasta --output proteins.h5 --device npu:0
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

from proteinbert_pytorch.cli.commands import embed
from proteinbert_pytorch.cli.options import EXAMPLE_FASTA
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    embed.add_arguments(parser, default_input=EXAMPLE_FASTA, default_output="embeddings.npz")
    sys.exit(run_command(embed.run, parser.parse_args()))
