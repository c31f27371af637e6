"""Options that several commands share."""

import argparse
import dataclasses
import math
from collections.abc import Collection
from pathlib import Path

from ..sequences.entries import (
    ENCODING_HELP,
    FIRST_POSITION_HELP,
    FORMAT_HELP,
    ID_FROM_HELP,
    ID_SOURCES,
    WILD_TYPE_HELP,
)
from ..training.recipe import Paths, flag, value_type

# A link to examples/proteins.fasta, so that a wheel has the file too.
EXAMPLE_FASTA = Path(__file__).with_name("example.fasta").resolve()


def add_weights(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--weights",
        metavar="FILE|seeded",
        default=default,
        help="a weights file, or seeded for untrained weights "
        f"(default: {default or 'the published weights'})",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", required=True, help="a fine-tuned model")


def add_dilation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dilation",
        metavar="N",
        type=positive_int,
        help="of the wide convolution, the one size that the file does not show (default: 5)",
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="auto (the default), npu, cuda or cpu, with :N if needed"
    )


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=("fp32", "bf16", "fp16"),
        default="fp32",
        help="only fp32, the default, equals the original",
    )


def add_input(parser: argparse.ArgumentParser, default: Path | None = None) -> None:
    """Add the sequence file, and how to read it."""
    parser.add_argument(
        "input",
        metavar="INPUT",
        nargs="?" if default else None,
        default=default,
        help="FASTA, a table (also Excel or Parquet) or one sequence per line; - is standard input"
        + (" (default: the example)" if default else ""),
    )
    parser.add_argument(
        "--seq-column", metavar="NAME|N", help="a table's column of sequences, by name or number"
    )
    parser.add_argument("--id-column", metavar="NAME|N", help="a table's column of ids")
    parser.add_argument("--id-from", choices=ID_SOURCES, help=ID_FROM_HELP)
    parser.add_argument("--encoding", metavar="NAME", help=ENCODING_HELP)
    parser.add_argument("--format", metavar="NAME", help=FORMAT_HELP)
    parser.add_argument(
        "--skip-invalid", action="store_true", help="list invalid records and go on without them"
    )
    parser.add_argument(
        "--seq-len",
        metavar="auto|fit|N",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        help="padded length, which changes the result. auto (the default): the first of 512, "
        "1024, ... that holds the record; fit: its length + 2",
    )


def add_table_of_a_model(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that gives a table to a fine-tuned model."""
    parser.add_argument("--wild-type", metavar="F", help=f"{WILD_TYPE_HELP} (default: the model's)")
    add_first_position(parser)
    parser.add_argument(
        "--threshold",
        metavar="P",
        type=float,
        help="the probability from which a class is predicted (default: 0.5)",
    )


def add_first_position(parser: argparse.ArgumentParser) -> None:
    note = "(default: the model's for its own wild type, or else 1)"
    parser.add_argument(
        "--first-position", metavar="N", type=int, help=f"{FIRST_POSITION_HELP} {note}"
    )


def add_output(parser: argparse.ArgumentParser, metavar: str, default: str | None = None) -> None:
    parser.add_argument(
        "--output",
        metavar=metavar,
        required=default is None,
        default=default,
        help="replaced only once the new file is whole" + _default_note(default),
    )


def add_plot(parser: argparse.ArgumentParser, default_plot: str | None = None) -> None:
    parser.add_argument(
        "--plot",
        metavar="F.png",
        default=default_plot,
        help="draw one protein's heatmap" + _default_note(default_plot),
    )
    parser.add_argument("--plot-id", metavar="ID", help="which protein (default: the first)")


def add_attention(parser: argparse.ArgumentParser, default_plot: str | None = None) -> None:
    add_plot(parser, default_plot)
    parser.add_argument(
        "--baseline",
        metavar="FILE|seeded",
        help="the weights before fine-tuning: also save the change, and draw that",
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", required=True, help="the run's folder")
    parser.add_argument("--config", metavar="F.yaml", help="settings by name; flags override it")
    parser.add_argument("--resume", action="store_true", help="go on from the last whole epoch")
    parser.add_argument(
        "--force", action="store_true", help="replace that run, once the new one is whole"
    )


def add_settings(
    parser: argparse.ArgumentParser, group: type, leave_out: Collection[str] = ()
) -> None:
    """Add a flag for each field. One that is not given is None, so a config file can fill it."""
    for field in dataclasses.fields(group):
        if field.name in leave_out:
            continue
        name, kind = flag(field.name), value_type(field.type)
        text = field.metadata["help"] + _default_note(field.default)
        if kind is bool:
            parser.add_argument(name, action=argparse.BooleanOptionalAction, help=text)
        elif field.type == Paths | None:
            parser.add_argument(name, metavar="F", nargs="+", help=text)
        else:
            parser.add_argument(name, metavar={int: "N", float: "X"}.get(kind), help=text)


def add_download(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-download", dest="download", action="store_false", help="fetch no benchmark files"
    )
    parser.add_argument("--mirror", metavar="URL", help="fetch them from this folder alone")


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")
    return float(text)


def _default_note(default: object) -> str:
    return f" (default: {default})" if default else ""
