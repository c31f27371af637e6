"""Fine-tune on labelled proteins, by the original's three stages or by a fast linear probe.

examples:
  proteinbert finetune --train train.csv --test test.csv --task binary --output run
  proteinbert finetune --train variants.csv --wild-type protein.fasta --task numeric \\
      --recipe probe --folds 5 --output run
  proteinbert finetune --benchmark signalP_binary --output signalP
  proteinbert finetune --output run --resume
"""

import argparse

from ...training.recipe import Inputs, Recipe
from .. import options
from ..running import DONE, print_json

_MOST_PRINTED_CLASSES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    options.add_settings(parser, Inputs)
    options.add_download(parser)
    options.add_settings(parser, Recipe)
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from ...finetune import finetune
    from ...runtime.host import keep_freed_memory

    keep_freed_memory()
    metrics = finetune(**{name: value for name, value in vars(args).items() if name != "command"})
    if len(metrics["task"]["classes"]) > _MOST_PRINTED_CLASSES:  # metrics.json has these
        for scores in filter(None, map(metrics.get, ("valid", "cross_validation", "test"))):
            scores.pop("confusion")
            scores.get("metrics", {}).pop("per_class", None)
    print_json(metrics)
    return DONE
