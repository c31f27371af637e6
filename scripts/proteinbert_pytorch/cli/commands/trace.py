"""Record tokens, weight digests and every layer's output, for `compare`.

The TensorFlow twin is scripts/tools/debug_layerwise_gpu.py. A few proteins are enough: each takes
8 MB at seq_len 512.

example:
  proteinbert trace examples/proteins.fasta --output trace_npu.npz
"""

import argparse

from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.npz")
    options.add_input(parser)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...parity.array_files import write_arrays
    from ...parity.evidence import record_trace
    from ..arguments import check_output, open_input, summary

    target = check_output(args, args.output, [".npz"])
    with open_input(args) as records:
        from ...parity.port import Port

        side = Port(args.weights, args.device, args.precision)
        write_arrays(record_trace(side, records, args.seq_len), target)
    print_json(summary(target, records, side.weights, side.precision))
    return DONE
