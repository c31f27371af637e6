"""`proteinbert COMMAND`. Commands import their libraries when they run, so --help is instant."""

import argparse
import gc
import sys
from collections.abc import Sequence

from .. import __version__
from .commands import (
    attention,
    compare,
    convert,
    doctor,
    download,
    embed,
    evaluate,
    export,
    finetune,
    kit,
    pack,
    predict,
    pretrain,
    scan,
    selfcheck,
    trace,
)
from .running import make_parser, run_command

COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        *(download, convert, export, selfcheck),
        *(embed, attention, finetune, predict, evaluate, scan, pretrain),
        *(trace, compare, doctor, kit, pack),
    )
}


def build_parser() -> argparse.ArgumentParser:
    parser = make_parser("ProteinBERT on an Ascend NPU, a CUDA GPU or a CPU.", prog="proteinbert")
    parser.add_argument("--version", action="version", version=f"proteinbert {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=str(command.__doc__).splitlines()[0],
            description=command.__doc__,
            epilog=parser.epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    return run_command(COMMANDS[args.command].run, args)


def program() -> int:
    """`main`, as a process of its own. The collector's walks over torch's objects, during the
    import and at exit, would take a third of a short job's time.
    """
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.0005)  # or a thread that writes keeps the one that feeds a card waiting
    status = main()
    gc.freeze()
    return status
