#!/usr/bin/env python3
"""Save all hidden layers of the PyTorch port, for compare_embeddings.py.

example:
  source env.sh
  python scripts/tools/get_embeddings_npu.py --weights seeded
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_lines, run_command


def main(args: argparse.Namespace) -> int:
    from proteinbert_pytorch.cli.arguments import check_output, open_input
    from proteinbert_pytorch.embedding.writers import SUFFIXES
    from proteinbert_pytorch.parity.evidence import save_embeddings
    from proteinbert_pytorch.parity.lines import embedding_lines, weights_line

    target = check_output(args, args.output, SUFFIXES)
    with open_input(args) as records:
        from proteinbert_pytorch.parity.port import Port

        side = Port(args.weights, args.device, args.precision)
        summaries = save_embeddings(side, records, args.seq_len, args.per_residue, target)
    print_lines([weights_line(side.weights), *embedding_lines(records.ids, summaries)])
    print(f"wrote {target}", file=sys.stderr)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    options.add_output(parser, "F.npz|F.h5", "embeddings_npu.npz")
    parser.add_argument("--per-residue", action="store_true", help="1,562 values a residue")
    options.add_input(parser, options.EXAMPLE_FASTA)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)
    sys.exit(run_command(main, parser.parse_args()))
