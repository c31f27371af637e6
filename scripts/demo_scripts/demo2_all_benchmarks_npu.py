#!/usr/bin/env python3
"""Fine-tune the PyTorch port on the paper's benchmarks, one after another.

example, a few minutes on a CPU:
  source env.sh
  python scripts/demo_scripts/demo2_all_benchmarks_npu.py \\
      --lockstep --max-records 32 --max-epochs 1
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import demo, options
from proteinbert_pytorch.cli.running import DONE, make_parser, run_command


def main(args: argparse.Namespace) -> int:
    run = demo.Demo(args)

    from proteinbert_pytorch.finetune import train_and_score
    from proteinbert_pytorch.parity.port import Port

    side = Port(args.weights, args.device)
    for name, splits in run.benchmarks.items():
        run.begin(name, side.weights)
        scores = train_and_score(side, splits, run.recipe, run.on_step, run.on_epoch)
        run.end(scores, side.framework)
    run.show_both_sides()
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    demo.add_arguments(parser, "demo2_npu.json", demo.FIRST_FIVE)
    options.add_device(parser)
    sys.exit(run_command(main, parser.parse_args()))
