"""Save each attention head's weights by position, and draw them.

examples:
  proteinbert attention proteins.fasta --output attention.npz --plot attention.png
  proteinbert attention proteins.fasta --output change.npz --plot change.png \\
      --weights run/model.pt --baseline ~/proteinbert_models/proteinbert_pytorch.pt
"""

import argparse

from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.npz")
    options.add_attention(parser)
    options.add_input(parser)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...parity.array_files import write_arrays
    from ...parity.evidence import record_attention
    from ..arguments import check_output, check_plot, open_input, record_to_plot, summary

    target, picture = check_output(args, args.output, [".npz"]), check_plot(args)
    with open_input(args) as records:
        drawn = record_to_plot(args, records)
        from ...parity.port import Port

        side = Port(args.weights, args.device, args.precision)
        baseline = Port(args.baseline, args.device, args.precision) if args.baseline else None
        arrays = record_attention(side, records, args.seq_len, baseline)
    write_arrays(arrays, target)
    report = summary(target, records, side.weights, side.precision)
    if picture:
        from ...plots.attention import plot_attention

        plot_attention(arrays, drawn, picture)
        report |= {"plot": str(picture), "plotted": records.ids[drawn]}
    print_json(report)
    return DONE
