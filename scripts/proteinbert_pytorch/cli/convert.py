"""Convert the official pickle to a PyTorch file, with no TensorFlow.

examples:
  proteinbert convert          # the published weights, where `download` left them
  proteinbert convert --input my_pretraining.pkl --output my_model.pt
"""

import argparse
from dataclasses import asdict

from ..errors import ProteinBertError
from . import options
from .running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", metavar="FILE|seeded", help="an official pickle (default: the published one)"
    )
    parser.add_argument(
        "--output",
        metavar="F.pt",
        help="needed with --input; without, it is the file that commands use by default",
    )
    options.add_dilation(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.files import output_path
    from ..weights import published
    from ..weights.official_pickle import read_official

    if args.input is not None and args.output is None:
        raise ProteinBertError("--input needs --output F.pt")
    weights = read_official(args.input, args.dilation)

    from ..checkpoint import SUFFIXES, write_checkpoint

    inputs = [args.input] if args.input else []
    target = output_path(args.output or published.converted_path(), SUFFIXES, inputs)
    weights.announce()
    write_checkpoint(weights, target)
    print_json(
        {
            "output": str(target),
            "weights_origin": weights.origin,
            "weights_sha256": weights.sha256,
            "arrays": len(weights.arrays),
            "parameters": weights.n_parameters,
            "config": asdict(weights.config),
        }
    )
    return DONE
