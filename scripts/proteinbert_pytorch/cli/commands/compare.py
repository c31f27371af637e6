"""Say whether two results are equal and, for traces, name the layer and the cause if not.

It takes two npz or HDF5 files of named arrays, or two printed logs, and needs only NumPy
(with h5py for HDF5, and matplotlib for --plot).

examples:
  proteinbert compare trace_gpu.npz trace_npu.npz --plot errors.png
  proteinbert compare gpu.log npu.log --json
"""

import argparse
from typing import TYPE_CHECKING

from ...errors import ProteinBertError
from .. import options
from ..running import CHECK_FAILED, DONE, print_json, print_lines

if TYPE_CHECKING:
    from ...parity.verdict import Verdict
    from ...weights.arrays import Weights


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
        help="the traces' weights, for the diagnosis (default: seeded or the installed ones)",
    )


def run(args: argparse.Namespace) -> int:
    from ...parity.verdict import verdict_as_json, verdict_lines
    from ..arguments import check_plot

    picture = check_plot(args)
    verdict = _compare(args)
    if args.json:
        print_json(verdict_as_json(verdict))
    else:
        print_lines(verdict_lines(verdict))
    if picture:
        from ...plots.errors import plot_errors

        plot_errors(verdict, picture)
    return DONE if verdict.passed else CHECK_FAILED


def _compare(args: argparse.Namespace) -> "Verdict":
    from ...files.paths import input_path
    from ...parity.array_files import holds_arrays, read_arrays
    from ...parity.compare import compare_arrays, is_trace, recorded_precision
    from ...parity.diagnosis import diagnose
    from ...parity.logs import compare_logs
    from ...parity.tolerance import TOLERANCES, Tolerance

    paths = input_path(args.reference, "the reference"), input_path(args.candidate, "the candidate")
    if not all(path.is_file() for path in paths):
        raise ProteinBertError("compare reads files, not pipes: save each side first")
    if paths[0].samefile(paths[1]):
        raise ProteinBertError(f"the reference and the candidate are one file, {paths[0]}")
    custom = Tolerance(args.tolerance, args.tolerance) if args.tolerance else None
    kinds = [holds_arrays(path) for path in paths]
    if not any(kinds):
        precision = args.precision or "fp32"
        return compare_logs(*paths, precision, custom or TOLERANCES[precision])
    if not all(kinds):
        raise ProteinBertError(f"{paths[kinds.index(False)]} is not npz or HDF5, as the other is")
    reference, candidate = map(read_arrays, paths)
    precision = args.precision or recorded_precision(reference, candidate)
    verdict = compare_arrays(reference, candidate, precision, custom, args.only)
    if is_trace(reference) and is_trace(candidate):
        origin = str(reference.get("weights_origin"))
        diagnose(verdict, reference, candidate, lambda: _weights(args.weights, origin))
    return verdict


def _weights(source: str | None, origin: str) -> "Weights":
    from ...files.formats import ZIP_MAGIC, read_head
    from ...files.paths import input_path
    from ...weights.arrays import SEEDED_ORIGIN
    from ...weights.seeded import SEEDED
    from ...weights.tensorflow_files import read_official

    source = source or (SEEDED if origin == SEEDED_ORIGIN else None)
    if source and source != SEEDED:
        path = input_path(source, "the weights file")
        if read_head(path).startswith(ZIP_MAGIC):
            from ...weights.pt_file import read_checkpoint

            return read_checkpoint(path)
    return read_official(source)
