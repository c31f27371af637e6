"""Score a fine-tuned model on a labelled table, by length, with its confusion matrix.

example:
  proteinbert evaluate test.csv --weights run/model.pt
"""

import argparse
import logging

from ...errors import warn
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
    from ...datasets.labels import encode
    from ...parity.lines import confusion_lines, score_lines
    from ...sequences.entries import Columns
    from ...spec.tokens import check_seq_len

    examples = read_examples(
        args.input,
        columns=Columns(args.seq_column, args.id_column, args.label_column),
        seq_len=check_seq_len(args.seq_len),
        skip_invalid=args.skip_invalid,
    )
    from ...embedding.predictor import Predictor
    from ..arguments import open_model

    with open_model(args) as (weights, model, world):
        predictor = Predictor(model, seq_len=args.seq_len, precision=args.precision, world=world)
        data = encode(examples, predictor.task, skip_invalid=args.skip_invalid)
        if data.unknown:
            warn(f"the model does not know the classes {', '.join(data.unknown[:20])}")
        scores = predictor.score(data)
    if args.json:
        about = {"weights_origin": weights.origin, "weights_sha256": weights.sha256}
        skipped = [record._asdict() for record in data.skipped]
        print_json({**scores, **about, "precision": args.precision, "skipped": skipped})
        return DONE
    print_lines(score_lines(scores))
    if len(predictor.task.classes) > _MOST_PRINTED_CLASSES:
        log.info("the confusion matrix is too wide to print; --json has it")
    elif scores["confusion"]:
        print_lines(["", *confusion_lines(scores["confusion"])])
    return DONE
