"""Opens the inputs, outputs and models that the shared options name, and reports on them."""

import argparse
import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ProteinBertError, warnings_so_far
from ..files.formats import PREDICTIONS, is_safetensors, read_head, stamp, stored_text
from ..files.outputs import output_path, write_csv, write_json
from ..runtime.host import is_main
from ..sequences.entries import ReadOptions, TableForm
from ..spec.tokens import check_seq_len
from ..weights import published
from ..weights.arrays import Weights
from .running import print_json

if TYPE_CHECKING:
    from ..model import ProteinBERT
    from ..runtime.distributed import World
    from ..sequences.parts import Parts
    from ..sequences.records import Records

_READ = ("input", "weights", "baseline", "reference", "candidate", "map", "wild_type")


def check_output(
    args: argparse.Namespace, path: str, suffixes: Iterable[str], may_be_folder: bool = False
) -> Path:
    """Check and claim an output, which must be none of the files that the command reads."""
    inputs = [vars(args).get(name) for name in _READ] + (vars(args).get("variants") or [])
    if "weights" in args and args.weights is None:
        inputs += [published.converted_path(), published.pickle_path(), published.supplied_path()]
    return output_path(path, suffixes, filter(None, inputs), may_be_folder)


def check_table(args: argparse.Namespace) -> Path:
    """Check a table of predictions, and the record of how it was made that goes beside it."""
    target = check_output(args, args.output, [".csv", ".tsv"])
    check_output(args, f"{target}.json", [".json"])
    return target


def check_plot(args: argparse.Namespace) -> Path | None:
    return check_output(args, args.plot, [".png", ".svg", ".pdf"]) if args.plot else None


def remembered(args: argparse.Namespace) -> TableForm:
    """Read what the model knows of its table, without waiting for torch."""
    path = Path(args.weights or published.converted_path()).expanduser()
    if not path.is_file():
        return TableForm()
    if is_safetensors(read_head(path)):
        from ..weights.safetensors_file import stored_table

        return TableForm.from_json(stored_table(path))
    return TableForm.from_json(stored_text(path, "table"))


def read_options(args: argparse.Namespace) -> ReadOptions:
    from ..sequences.records import read_wild_type

    options = ReadOptions.of(args)
    if "wild_type" not in args:
        return options
    form = remembered(args)
    if args.first_position is not None and not (args.wild_type or form.wild_type):
        raise ProteinBertError("--first-position numbers a --wild-type: pass that too")
    return options._replace(
        wild_type=args.wild_type and read_wild_type(args.wild_type), remembered=form
    )


def open_input(
    args: argparse.Namespace, parts: "Parts | None" = None, lists_ids: bool = True
) -> AbstractContextManager["Records"]:
    from ..sequences.records import open_records  # `compare` runs without the readers' libraries

    return open_records(
        args.input,
        seq_len=check_seq_len(args.seq_len),
        skip_invalid=args.skip_invalid,
        columns=read_options(args),
        parts=parts,
        lists_ids=lists_ids,
    )


def record_to_plot(args: argparse.Namespace, records: "Records") -> int:
    if args.plot_id is None:
        return 0
    if not args.plot:
        raise ProteinBertError("--plot-id needs --plot F.png")
    if args.plot_id not in records.ids:
        raise ProteinBertError(f"no record has the id {args.plot_id!r}, given as --plot-id")
    return records.ids.index(args.plot_id)


def summary(target: Path, records: "Records", weights: Weights, precision: str) -> dict[str, Any]:
    return {
        "output": str(target),
        "written": records.n_valid,
        "weights_origin": weights.origin,
        "weights_sha256": weights.sha256,
        "precision": precision,
        **records.counts,
        "skipped": [record._asdict() for record in records.skipped],
    }


@contextlib.contextmanager
def open_model(args: argparse.Namespace) -> Iterator[tuple[Weights, "ProteinBERT", "World"]]:
    # Imported only now, so that bad input is refused without waiting for torch.
    from ..convert_weights import build_model, read_weights
    from ..runtime.device import select_device
    from ..runtime.distributed import joined

    device = select_device(args.device, announce=True)
    weights = read_weights(args.weights)
    model = build_model(weights).to(device)
    with joined(device) as world:
        yield weights, model, world


def write_table(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if is_main():
        write_csv(target, header, rows)
    else:
        deque(rows, maxlen=0)  # drawing them does this process's share of the work


def report_table(
    args: argparse.Namespace,
    target: Path,
    records: "Records",
    weights: Weights,
    more: Mapping[str, object] | None = None,
) -> None:
    report = {"task": "zero-shot", "layer": "output-seq", "seq_len_rule": str(args.seq_len)}
    if weights.head and not vars(args).get("zero_shot"):
        report |= {"task": str(weights.head.task), "layer": "head"}
    report |= summary(target, records, weights, args.precision)
    contents = {**report, **(more or {}), "warnings": warnings_so_far()}
    if is_main():
        write_json({**stamp(PREDICTIONS), **contents}, target.with_name(f"{target.name}.json"))
    print_json(contents)
