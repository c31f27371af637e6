#!/usr/bin/env python3
"""Trace the PyTorch port: print each layer's summary, and save its whole output.

The two sides print the same lines. The proof is `proteinbert compare trace_gpu.npz trace_npu.npz`.

example:
  source env.sh
  python scripts/tools/debug_layerwise_npu.py --weights seeded
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_lines, run_command


def main(args: argparse.Namespace) -> int:
    from proteinbert_pytorch.cli.arguments import check_output, open_input
    from proteinbert_pytorch.parity.array_files import write_arrays
    from proteinbert_pytorch.parity.evidence import record_trace
    from proteinbert_pytorch.parity.lines import trace_lines, weights_line

    target = check_output(args, args.output, [".npz"])
    with open_input(args) as records:
        from proteinbert_pytorch.parity.port import Port

        side = Port(args.weights, args.device, args.precision)
        trace = record_trace(side, records, args.seq_len)
    write_arrays(trace, target)
    print_lines([weights_line(side.weights), *trace_lines(trace)])
    print(f"wrote {target}", file=sys.stderr)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    options.add_output(parser, "F.npz", "trace_npu.npz")
    options.add_input(parser, options.EXAMPLE_FASTA)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)
    sys.exit(run_command(main, parser.parse_args()))
