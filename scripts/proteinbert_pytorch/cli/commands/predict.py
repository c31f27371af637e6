"""Predict with a fine-tuned model, for sequences of any length.

The table has id, prediction and each class's probability; a per-residue model gives one row per
residue. Beside it, F.csv.json records the weights and the settings.

example:
  proteinbert predict proteins.fasta --weights run/model.pt --output predictions.csv
"""

import argparse

from ...spec.tasks import check_threshold
from .. import options
from ..running import DONE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.csv")
    parser.add_argument(
        "--keep-columns", action="store_true", help="write your own table, with predictions added"
    )
    options.add_input(parser)
    options.add_table_of_a_model(parser)
    options.add_model(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...embedding.prediction_table import prediction_header, prediction_rows, with_users_columns
    from ...runtime.progress import progress
    from ..arguments import check_table, open_input, report_table, write_table

    target = check_table(args)
    with open_input(args) as records:
        from ...embedding.predictor import Predictor
        from ..arguments import open_model

        with open_model(args) as (weights, model, world):
            predictor = Predictor(
                model, seq_len=args.seq_len, precision=args.precision, world=world
            )
            task, seq_lens = predictor.task, map(predictor.padded_length, records.lengths)
            threshold = check_threshold(args.threshold, task)
            with progress(len(records.ids), "proteins") as bar:
                outputs = predictor.stream(records.sequences(), bar.update)
                rows = prediction_rows(task, records, seq_lens, outputs, threshold)
                header = prediction_header(task)
                if args.keep_columns:
                    header, rows = with_users_columns(task, records, rows)
                write_table(target, header, rows)
    more = {"precision": predictor.precision, "threshold": args.threshold}
    report_table(args, target, records, weights, more)
    return DONE
