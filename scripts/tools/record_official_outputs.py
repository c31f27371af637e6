#!/usr/bin/env python3
"""Record the official package's outputs for `proteinbert selfcheck`. Run it in .venv-tf.

With no arguments, it regenerates the small recording that the self-check uses by default.

example, on the published weights and at every length that matters:
  .venv-tf/bin/python scripts/tools/record_official_outputs.py --sweep --output sweep.npz \\
      --weights ~/proteinbert_models/epoch_92400_sample_23500000.pkl
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_json, run_command
from proteinbert_pytorch.errors import ProteinBertError
from proteinbert_pytorch.files.outputs import output_path
from proteinbert_pytorch.parity.recording import (
    STORED,
    Outputs,
    Recording,
    quick_cases,
    sweep_cases,
    write_recording,
)
from proteinbert_pytorch.sequences.records import open_records


def record(args: argparse.Namespace) -> int:
    if args.output is None and args != parser.parse_args([]):
        raise ProteinBertError("pass --output F.npz: only the default recording is stored")
    target = output_path(args.output or STORED, [".npz"])
    with open_records(args.proteins) as records:
        proteins = list(records.sequences())

    from proteinbert_pytorch.tf_reference.official import Official

    official = Official(args.weights, args.dilation)
    results = []
    for case in (sweep_cases if args.sweep else quick_cases)(proteins, official.weights.config):
        tokens, _ = official.encode([case.sequence], case.seq_len)
        inputs = [tokens, case.annotations[None]]
        per_position, per_protein = official.hidden_layers(inputs)
        attention = official.attention(inputs)
        outputs = Outputs(tokens[0], per_protein[0], per_position[0, case.positions], attention[0])
        results.append((case, outputs))
    write_recording(Recording(official.weights.origin, official.weights.sha256, results), target)
    print_json({"output": str(target), "cases": len(results)})
    return DONE


parser = make_parser(__doc__)
options.add_weights(parser, default="seeded")
options.add_dilation(parser)
parser.add_argument("--sweep", action="store_true", help="about 40 lengths, from 1 to 2,000")
parser.add_argument(
    "--proteins",
    metavar="FILE",
    default=options.EXAMPLE_FASTA,
    help="where the sequences come from (default: the example)",
)
parser.add_argument("--output", metavar="F.npz", help="needed with any other option")

if __name__ == "__main__":
    sys.exit(run_command(record, parser.parse_args()))
