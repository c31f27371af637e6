"""Write a model as a pickle that the official TensorFlow package loads.

A pretrained model becomes the official weights file, for load_pretrained_model_from_dump.
A fine-tuned one becomes a FinetuningModelGenerator, for pickle.load.

example:
  proteinbert export --weights run/model.pt --output model.pkl
"""

import argparse

from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_weights(parser)
    options.add_output(parser, "F.pkl")
    parser.add_argument(
        "--backbone",
        action="store_true",
        help="leave a fine-tuned model's head out, and write the official weights file",
    )


def run(args: argparse.Namespace) -> int:
    from ...convert_weights import read_weights
    from ...weights.export import official_sizes, write_generator, write_official
    from ..arguments import check_output

    target = check_output(args, args.output, [".pkl"])
    weights = read_weights(args.weights)
    weights.announce()
    with_head = weights.head and not args.backbone
    (write_generator if with_head else write_official)(weights, target)
    print_json(
        {
            "output": str(target),
            "load_with": "pickle.load" if with_head else "load_pretrained_model_from_dump",
            "n_annotations": weights.config.n_annotations,
            "create_model_kwargs": official_sizes(weights.config),
            "weights_origin": weights.origin,
            "weights_sha256": weights.sha256,
        }
    )
    return DONE
