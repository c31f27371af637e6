"""Opens the records that the shared input options describe."""

import argparse
from contextlib import AbstractContextManager

from ..data.records import Records, open_records
from ..data.tables import Columns
from ..data.tokens import check_seq_len


def open_input(args: argparse.Namespace) -> AbstractContextManager[Records]:
    return open_records(
        args.input,
        seq_len=check_seq_len(args.seq_len),
        skip_invalid=args.skip_invalid,
        columns=Columns(args.seq_column, args.id_column),
    )
