#!/usr/bin/env python3
"""Fine-tune on an NPU, a CUDA GPU or a CPU: `proteinbert finetune` as a script.

examples:
  python deploy_toolkit/finetune_npu.py --train train.csv --task binary --output run
  python deploy_toolkit/finetune_npu.py --benchmark signalP_binary --output signalP
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

from proteinbert_pytorch.cli.commands import finetune
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    finetune.add_arguments(parser)
    sys.exit(run_command(finetune.run, parser.parse_args()))
