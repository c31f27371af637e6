"""Opens the records that the shared input options describe, and reports on them."""

import argparse
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ..data.records import Records, open_records
from ..data.tables import Columns
from ..data.tokens import check_seq_len
from ..errors import ProteinBertError
from ..weights.arrays import Weights


def open_input(args: argparse.Namespace) -> AbstractContextManager[Records]:
    return open_records(
        args.input,
        seq_len=check_seq_len(args.seq_len),
        skip_invalid=args.skip_invalid,
        columns=Columns(args.seq_column, args.id_column),
    )


def record_to_plot(args: argparse.Namespace, records: Records) -> int:
    if args.plot_id is None:
        return 0
    if not args.plot:
        raise ProteinBertError("--plot-id needs --plot F.png")
    if args.plot_id not in records.ids:
        raise ProteinBertError(f"no record has the id {args.plot_id!r}, given as --plot-id")
    return records.ids.index(args.plot_id)


def summary(target: Path, records: Records, weights: Weights, precision: str) -> dict[str, Any]:
    return {
        "output": str(target),
        "written": len(records.ids),
        "weights_origin": weights.origin,
        "weights_sha256": weights.sha256,
        "precision": precision,
        **records.counts,
        "skipped": [record._asdict() for record in records.skipped],
    }
