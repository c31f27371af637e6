"""Score a fine-tuned model on a labelled table, by length, with its confusion matrix.

example:
  proteinbert evaluate test.csv --weights run/model.pt
"""

import argparse
import logging

from .. import options
from ..running import DONE, print_json, print_lines

log = logging.getLogger(__name__)

_MOST_PRINTED_CLASSES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument("--label-column", metavar="NAME", help="the table's column of labels")
    options.add_input(parser)
    options.add_model(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...datasets.examples import read_examples
    from ...parity.lines import confusion_lines, score_lines
    from ...sequences.entries import ReadOptions
    from ...spec.tokens import check_seq_len
    from ..arguments import open_model

    examples = read_examples(
        args.input,
        columns=ReadOptions.of(args),
        seq_len=check_seq_len(args.seq_len),
        skip_invalid=args.skip_invalid,
    )
    with open_model(args) as (weights, model, world):
        from ...embedding.predictor import Predictor

        predictor = Predictor(model, seq_len=args.seq_len, precision=args.precision, world=world)
        scores = predictor.evaluate(examples, args.skip_invalid)
    if args.json:
        about = {"weights_origin": weights.origin, "weights_sha256": weights.sha256}
        print_json({**scores, **about, "precision": args.precision})
        return DONE
    print_lines(score_lines(scores))
    if confusion := scores["confusion"]:
        if "pairs" in confusion or len(confusion["columns"]) > _MOST_PRINTED_CLASSES:
            log.info("the confusion matrix is too wide to print; --json has it")
        else:
            print_lines(["", *confusion_lines(confusion)])
    return DONE
