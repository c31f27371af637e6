#!/usr/bin/env python3
"""Run Google's BERT code and tokenizer on a text, and save its tokens, weights and layers.

The two sides print the same lines. The proof is `proteinbert compare bert_gpu.npz bert_npu.npz`.

example:
  .venv-tf/bin/python scripts/demo_scripts/demo4_bert_gpu.py --model bert_tf --output bert_gpu.npz
"""

import argparse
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
    require(".venv-tf", "tensorflow", "bert", "tf_slim")
    from proteinbert_pytorch.bert.google_side import record_google

    trace = record_google(args.model, args.text, args.second_text)
    write_arrays(trace_as_arrays(trace), target)
    print_lines(demo.trace_lines(trace))
    print(f"wrote {target}", file=sys.stderr)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "--model", metavar="FOLDER", required=True, help="from convert_bert_to_tensorflow.py"
    )
    demo.add_text(parser)
    options.add_output(parser, "F.npz", "bert_gpu.npz")
    sys.exit(run_command(main, parser.parse_args()))
