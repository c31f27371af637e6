#!/usr/bin/env python3
"""Print the TF / PyTorch / difference table of a pair of fine-tuning demos.

example:
  python scripts/tools/compare_demos.py demo2_gpu.json demo2_npu.json
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli.running import (
    CHECK_FAILED,
    DONE,
    make_parser,
    print_lines,
    run_command,
)
from proteinbert_pytorch.files.paths import input_path
from proteinbert_pytorch.parity.demo_results import compare_demos


def main(args: argparse.Namespace) -> int:
    lines, agree = compare_demos(*(input_path(path, "the result") for path in (args.gpu, args.npu)))
    print_lines(lines)
    return DONE if agree else CHECK_FAILED


if __name__ == "__main__":
    parser = make_parser(__doc__)
    for side in ("gpu", "npu"):
        default = f"demo1_{side}.json"
        parser.add_argument(side, nargs="?", default=default, help=f"default: {default}")
    sys.exit(run_command(main, parser.parse_args()))
