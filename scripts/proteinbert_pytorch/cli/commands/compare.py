"""Say whether two results are equal and, for traces, name the layer and the cause if not.

It takes two traces, two npz or HDF5 files of named arrays, or two printed logs. It needs only
NumPy (with h5py for HDF5, PyYAML for --map, and matplotlib for --plot).

examples:
  proteinbert compare trace_gpu.npz trace_npu.npz --plot errors.png
  proteinbert compare keras.npz torch.npz --map names.yaml
  proteinbert compare gpu.log npu.log --json
"""

import argparse

from .. import options
from ..running import CHECK_FAILED, DONE, print_json, print_lines


def add_arguments(parser: argparse.ArgumentParser, defaults: tuple[str, str] | None = None) -> None:
    for name, default in zip(("reference", "candidate"), defaults or (None, None), strict=True):
        parser.add_argument(
            name,
            metavar=name.upper(),
            nargs="?" if default else None,
            default=default,
            help=default and f"default: {default}",
        )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", metavar="F.png", help="draw the error by layer")
    parser.add_argument(
        "--precision",
        choices=("fp32", "bf16", "fp16"),
        help="whose tolerance applies (default: what the files record, or else fp32)",
    )
    parser.add_argument(
        "--tolerance",
        metavar="X",
        type=options.positive_float,
        help="in its place, allow X both as relative L2 and as |error| / (1 + |reference|)",
    )
    parser.add_argument(
        "--only",
        metavar="PATTERN",
        action="append",
        default=[],
        help="compare just the arrays with such names, such as '*-block1'; may be repeated",
    )
    parser.add_argument(
        "--weights",
        metavar="FILE|seeded",
        help="the weights of ProteinBERT traces (default: seeded or the installed ones)",
    )
    parser.add_argument(
        "--map",
        metavar="F.yaml",
        help="lines of 'reference name: candidate name', for what does not pair by itself; "
        "'name: null' leaves a name out",
    )


def run(args: argparse.Namespace) -> int:
    from ...parity.compare import compare
    from ...parity.verdict import verdict_as_json, verdict_lines
    from ..arguments import check_plot

    picture = check_plot(args)
    verdict = compare(
        args.reference,
        args.candidate,
        precision=args.precision,
        tolerance=args.tolerance,
        only=args.only,
        weights=args.weights,
        map=args.map,
    )
    if args.json:
        print_json(verdict_as_json(verdict))
    else:
        print_lines(verdict_lines(verdict))
    if picture:
        from ...plots.errors import plot_errors

        plot_errors(verdict, picture)
    return DONE if verdict.passed else CHECK_FAILED
