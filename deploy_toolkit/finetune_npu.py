#!/usr/bin/env python3
"""Fine-tune on an NPU, a CUDA GPU or a CPU: `proteinbert finetune` as a script.

examples:
  python deploy_toolkit/finetune_npu.py --train train.csv --task binary --output run
  python deploy_toolkit/finetune_npu.py --benchmark signalP_binary --output signalP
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

from proteinbert_pytorch.cli.commands import finetune
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    finetune.add_arguments(parser)
    sys.exit(run_command(finetune.run, parser.parse_args()))
