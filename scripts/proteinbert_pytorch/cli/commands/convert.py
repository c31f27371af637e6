"""Convert TensorFlow weights, pretrained or fine-tuned, to a PyTorch file, with no TensorFlow.

It takes the official pickle, a pickled model generator, a pickled list of arrays (with or without
the optimizer's), or Keras HDF5 weights.

examples:
  proteinbert convert          # the published weights, where `download` left them
  proteinbert convert --input my_pretraining.pkl --output my_model.pt
  proteinbert convert --input tuned.h5 --task categorical --labels C E H --output tuned.pt
"""

import argparse
from dataclasses import asdict

from ...errors import ProteinBertError
from ...spec.tasks import KINDS
from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="FILE|seeded", help="default: the published weights")
    parser.add_argument(
        "--output",
        metavar="F.pt",
        help="needed with --input; without, it is the file that commands use by default",
    )
    parser.add_argument("--task", choices=KINDS, help="for a fine-tuned file that does not say it")
    parser.add_argument(
        "--labels", metavar="NAME", nargs="+", default=[], help="its classes, in the head's order"
    )
    parser.add_argument(
        "--seq-len",
        metavar="N",
        type=options.positive_int,
        help="the length that it was fine-tuned at (default: 512)",
    )
    parser.add_argument("--backbone", action="store_true", help="leave any head behind")
    options.add_dilation(parser)


def run(args: argparse.Namespace) -> int:
    from ...files.outputs import output_path
    from ...weights import published
    from ...weights.match_shapes import Hints
    from ...weights.tensorflow_files import read_official

    if args.input is not None and args.output is None:
        raise ProteinBertError("--input needs --output F.pt")
    labels = args.labels[0].split(",") if len(args.labels) == 1 else args.labels
    hints = Hints(
        args.dilation, args.task, [x.strip() for x in labels], args.seq_len, args.backbone
    )
    source = args.input or published.default_pickle()
    weights = read_official(source, hints)

    from ...weights.pt_file import SUFFIXES, write_checkpoint

    target = output_path(args.output or published.converted_path(), SUFFIXES, [source])
    weights.announce()
    write_checkpoint(weights, target)
    print_json(
        {
            "output": str(target),
            "weights_origin": weights.origin,
            "weights_sha256": weights.sha256,
            "arrays": len(weights.arrays),
            "parameters": weights.n_parameters,
            "task": weights.head and asdict(weights.head.task),
            "absent_layers": weights.absent,
            "config": asdict(weights.config),
        }
    )
    return DONE
