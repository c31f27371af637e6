"""Predict with a fine-tuned model, for sequences of any length.

The table has id, prediction and each class's probability; a per-residue model gives a row a
residue. Beside it, F.csv.json records the weights and the settings.

example:
  proteinbert predict proteins.fasta --weights run/model.pt --output predictions.csv
"""

import argparse
from collections import deque

from . import options
from .running import DONE, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.csv")
    options.add_input(parser)
    options.add_model(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ..data.files import write_json
    from ..data.formats import PREDICTIONS, stamp
    from ..data.predictions import prediction_header, prediction_rows, residue_rows
    from ..data.spreadsheet import write_csv
    from ..progress import progress
    from .inputs import open_input, summary
    from .outputs import check_output

    target = check_output(args, args.output, [".csv", ".tsv"])
    with open_input(args) as records:
        from ..predictor import Predictor
        from .models import open_model

        with (
            open_model(args) as (weights, model, world),
            progress(len(records.ids), "proteins") as bar,
        ):
            predictor = Predictor(
                model, seq_len=args.seq_len, precision=args.precision, world=world
            )
            task, seq_lens = predictor.task, map(predictor.padded_length, records.lengths)
            outputs = predictor.stream(records.sequences(), bar.update)
            if not world.is_main:
                deque(outputs, maxlen=0)
                return DONE
            rows = residue_rows if task.per_residue else prediction_rows
            write_csv(target, prediction_header(task), rows(task, records, seq_lens, outputs))
    report = {"task": str(task), "layer": "head", "seq_len_rule": str(args.seq_len)}
    report |= summary(target, records, weights, args.precision)
    write_json(stamp(PREDICTIONS) | report, target.with_name(f"{target.name}.json"))
    print_json(report)
    return DONE
