"""Score a fine-tuned model on a labelled table, beside baselines.

If the table marks a split, only its test rows are scored.

example:
  proteinbert evaluate test.csv --weights run/model.pt
"""

import argparse
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from ...sequences.entries import SPLIT_COLUMN_HELP
from .. import options
from ..running import DONE, print_json, print_lines

log = logging.getLogger(__name__)

_MOST_PRINTED_CLASSES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    parser.add_argument("--label-column", metavar="NAME", help="the table's column of labels")
    parser.add_argument("--split-column", metavar="NAME|none", help=SPLIT_COLUMN_HELP)
    parser.add_argument(
        "--train", metavar="F", nargs="+", help="the training data, to fit the baselines on"
    )
    options.add_input(parser)
    parser.add_argument("more", metavar="INPUT", nargs="*", help="more files, if each is one class")
    options.add_table_of_a_model(parser)
    options.add_model(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...datasets.examples import read_for_scoring
    from ...parity.lines import confusion_lines, score_lines
    from ...spec.tokens import check_seq_len
    from ..arguments import open_model, read_options

    how, seq_len = read_options(args), check_seq_len(args.seq_len)
    files = [args.input, *args.more]
    examples, train = read_for_scoring(files, args.train, how, seq_len, args.skip_invalid)
    with open_model(args) as (weights, model, world):
        from ...embedding.predictor import Predictor

        predictor = Predictor(model, seq_len=args.seq_len, precision=args.precision, world=world)
        scores = predictor.evaluate(
            examples, args.skip_invalid, args.threshold, train, how.split not in (None, "none")
        )
    if args.json:
        about = {"weights_origin": weights.origin, "weights_sha256": weights.sha256}
        print_json({**scores, **about, "precision": predictor.precision})
        return DONE
    print_lines(score_lines(scores))
    if confusion := scores["confusion"]:
        if "pairs" in confusion or len(confusion["columns"]) > _MOST_PRINTED_CLASSES:
            log.info("the confusion matrix is too wide to print; --json has it")
        else:
            print_lines(["", *confusion_lines(confusion)])
    print_lines(["", *_figure_lines(scores)])
    return DONE


def _figure_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    def shown(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.4g}"

    yield f"95% interval\t{' to '.join(map(shown, scores['interval'] or [None]))}"
    for name, value in scores["metrics"].items():
        if name != "per_class":
            yield f"{name}\t{shown(value)}"
    for name, baseline in scores["baselines"].items():
        yield f"baseline: {name}\t{shown(baseline['score'])}"
