#!/usr/bin/env python3
"""Run the BERT of transformers on a text, and save its tokens, weights and layers.

The two sides print the same lines. The proof is `proteinbert compare bert_gpu.npz bert_npu.npz`.

example:
  source env.sh
  python scripts/demo_scripts/demo4_bert_npu.py \\
      --model google-bert/bert-base-uncased --gelu tanh --output bert_npu.npz
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.bert import demo, require
from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_lines, run_command


def main(args: argparse.Namespace) -> int:
    from proteinbert_pytorch.cli.arguments import check_output
    from proteinbert_pytorch.parity.array_files import write_arrays
    from proteinbert_pytorch.parity.model_trace import trace_as_arrays

    target = check_output(args, args.output, [".npz"])
    require(".venv", "torch", "transformers")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it would list each unused head
    from proteinbert_pytorch.bert.torch_side import record_transformers
    from proteinbert_pytorch.runtime.device import select_device

    device = select_device(args.device, announce=True)
    trace = record_transformers(args.model, args.text, args.second_text, args.gelu, device)
    write_arrays(trace_as_arrays(trace), target)
    print_lines(demo.trace_lines(trace))
    print(f"wrote {target}", file=sys.stderr)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "--model",
        metavar="NAME|FOLDER",
        required=True,
        help="a name on the Hugging Face hub, or a folder from save_pretrained",
    )
    demo.add_text(parser)
    parser.add_argument(
        "--gelu",
        choices=("erf", "tanh"),
        help="GELU's form; Google's code has tanh (default: the model's own, usually erf)",
    )
    options.add_output(parser, "F.npz", "bert_npu.npz")
    options.add_device(parser)
    sys.exit(run_command(main, parser.parse_args()))
