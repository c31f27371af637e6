#!/usr/bin/env python3
"""Save and draw the attention heads of the PyTorch port.

example:
  source env.sh
  python scripts/demo_scripts/demo3_attention_npu.py --weights seeded
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_lines, run_command


def main(args: argparse.Namespace) -> int:
    from proteinbert_pytorch.cli.arguments import (
        check_output,
        check_plot,
        open_input,
        record_to_plot,
    )
    from proteinbert_pytorch.parity.array_files import write_arrays
    from proteinbert_pytorch.parity.evidence import record_attention
    from proteinbert_pytorch.parity.lines import attention_lines, weights_line
    from proteinbert_pytorch.plots.attention import plot_attention

    target, picture = check_output(args, args.output, [".npz"]), check_plot(args)
    with open_input(args) as records:
        drawn = record_to_plot(args, records)
        from proteinbert_pytorch.parity.port import Port

        side = Port(args.weights, args.device, args.precision)
        baseline = Port(args.baseline, args.device, args.precision) if args.baseline else None
        arrays = record_attention(side, records, args.seq_len, baseline)
    write_arrays(arrays, target)
    if picture:
        plot_attention(arrays, drawn, picture)
    print_lines([weights_line(side.weights), *attention_lines(arrays)])
    print(f"wrote {target} and {picture}", file=sys.stderr)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    options.add_output(parser, "F.npz", "attention_npu.npz")
    options.add_attention(parser, "attention_npu.png")
    options.add_input(parser, options.EXAMPLE_FASTA)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)
    sys.exit(run_command(main, parser.parse_args()))
