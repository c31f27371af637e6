"""Fine-tune on labelled proteins, by the original's three stages.

examples:
  proteinbert finetune --train train.csv --test test.csv --task binary --output run
  proteinbert finetune --benchmark signalP_binary --output signalP
  proteinbert finetune --output run --resume
"""

import argparse

from ...training.recipe import Inputs, Recipe
from .. import options
from ..running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    options.add_settings(parser, Inputs)
    options.add_download(parser)
    options.add_settings(parser, Recipe)
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from ...finetune import finetune

    metrics = finetune(**{name: value for name, value in vars(args).items() if name != "command"})
    for name in ("valid", "test"):
        metrics.get(name, {}).pop("confusion", None)  # can be huge, and is in metrics.json
    print_json(metrics)
    return DONE
