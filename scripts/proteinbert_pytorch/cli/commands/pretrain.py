"""Pretrain further, or from the start, on your own proteins, with the original's noise and losses.

examples:
  proteinbert pretrain antibodies.fasta --output antibodies --max-epochs 20
  proteinbert pretrain dataset.h5 --from-scratch --output new_model
"""

import argparse

from ...training.recipe import Pretraining, PretrainingInputs
from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="INPUT", nargs="?", help="sequences, or the official HDF5 data set"
    )
    options.add_run(parser)
    options.add_settings(parser, PretrainingInputs, leave_out=["input"])
    options.add_settings(parser, Pretraining)
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from ...pretrain import pretrain
    from ...runtime.host import keep_freed_memory

    keep_freed_memory()
    print_json(pretrain(**{name: value for name, value in vars(args).items() if name != "command"}))
    return DONE
