"""Writes a table of predictions, and the record of how it was made."""

import argparse
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..data.files import write_json
from ..data.formats import PREDICTIONS, stamp
from ..data.records import Records
from ..data.spreadsheet import write_csv
from ..launch import is_main
from ..weights.arrays import Weights
from .inputs import summary
from .running import print_json


def write_table(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if is_main():
        write_csv(target, header, rows)
    else:
        deque(rows, maxlen=0)  # drawing them does this process's share of the work


def report_table(
    args: argparse.Namespace, target: Path, records: Records, weights: Weights
) -> None:
    assert weights.head
    report = {"task": str(weights.head.task), "layer": "head", "seq_len_rule": str(args.seq_len)}
    report |= summary(target, records, weights, args.precision)
    if is_main():
        write_json(stamp(PREDICTIONS) | report, target.with_name(f"{target.name}.json"))
    print_json(report)
