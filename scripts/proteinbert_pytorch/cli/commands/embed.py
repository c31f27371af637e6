"""Embed the proteins of a FASTA file or a table into HDF5, Parquet or npz.

If a run to HDF5 or Parquet is interrupted, the same command goes on where it stopped. For millions
of proteins, choose Parquet. Under torchrun it is a folder of parts.

examples:
  proteinbert embed proteins.fasta --output embeddings.h5
  proteinbert embed table.csv --output embeddings.npz --layer all --per-residue
  torchrun --nproc-per-node 8 -m proteinbert_pytorch embed uniref.fasta --output uniref.parquet
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import options
from ..running import DONE, print_json

if TYPE_CHECKING:
    from ...embedding.embedder import Embedder
    from ...embedding.writers import Contents
    from ...model import ProteinBERT
    from ...runtime.distributed import World
    from ...sequences.records import Records
    from ...weights.arrays import Weights


def add_arguments(
    parser: argparse.ArgumentParser,
    default_input: Path | None = None,
    default_output: str | None = None,
) -> None:
    options.add_output(parser, "F.h5|F.npz|F.parquet", default_output)
    parser.add_argument(
        "--layer",
        metavar="last|all|NAME",
        default="last",
        help="last (the default): 512 values, or 128 per residue; all: 15,599, or 1,562; "
        "or a Keras layer name",
    )
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--per-residue", action="store_true", help="one row per residue")
    shape.add_argument("--mean-pool", action="store_true", help="the mean of those rows")
    options.add_input(parser, default_input)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)
    parser.add_argument(
        "--force", action="store_true", help="replace an unfinished run that had other settings"
    )
    parser.add_argument(
        "--batch-tokens",
        metavar="N",
        type=options.positive_int,
        help="positions computed at once (default: 8192 on a CPU, otherwise 65536)",
    )


def run(args: argparse.Namespace) -> int:
    from ...embedding.to_file import goes_by_parts
    from ...embedding.writers import SUFFIXES
    from ..arguments import check_output

    is_parquet = Path(args.output).suffix.lower() == ".parquet"
    target = check_output(args, args.output, [*SUFFIXES, ".parquet"], may_be_folder=is_parquet)
    if goes_by_parts(target):
        _in_parts(args, target, is_parquet)
    else:
        _in_one_piece(args, target)
    return DONE


def _in_one_piece(args: argparse.Namespace, target: Path) -> None:
    from ...embedding.to_file import embed_to_file
    from ..arguments import open_input, open_model

    with open_input(args) as records, open_model(args) as (weights, model, world):
        embedder, contents = _prepare(args, records, weights, model, world)
        embed_to_file(embedder, contents, target, world, args.force)
    print_json(_report(target, contents))


def _in_parts(args: argparse.Namespace, target: Path, is_parquet: bool) -> None:
    from ...embedding.in_parts import PartedJob, check_replaceable
    from ...runtime.host import place_in_world
    from ...sequences.parts import Parts
    from ..arguments import open_input, open_model

    check_replaceable(target)
    rank, n_ranks = place_in_world()
    with contextlib.ExitStack() as stack:
        parts = Parts(stack.enter_context(tempfile.TemporaryFile()), rank, n_ranks)
        records = stack.enter_context(open_input(args, parts, lists_ids=not is_parquet))
        with open_model(args) as (weights, model, world):
            embedder, contents = _prepare(args, records, weights, model, None)
            job = PartedJob(contents, target)
            stack.enter_context(job.begun(world, args.force))
        job.write_share(embedder)
        if job.finish():
            print_json(_report(target, contents), from_any_rank=True)
        else:
            print(f"process {rank} has written its share; the last to end reports", file=sys.stderr)


def _prepare(
    args: argparse.Namespace,
    records: "Records",
    weights: "Weights",
    model: "ProteinBERT",
    world: "World | None",
) -> tuple["Embedder", "Contents"]:
    from ...embedding.embedder import Embedder
    from ...embedding.writers import Contents
    from ...runtime.distributed import ALONE

    embedder = Embedder(
        model,
        layer=args.layer,
        per_residue=args.per_residue,
        mean_pool=args.mean_pool,
        seq_len=args.seq_len,
        precision=args.precision,
        batch_tokens=args.batch_tokens,
        world=world or ALONE,
    )
    choices = args.layer, args.per_residue, args.mean_pool, args.seq_len, embedder.precision
    return embedder, Contents(records, weights, *choices)


def _report(target: Path, contents: "Contents") -> dict[str, Any]:
    from ..arguments import summary

    shape = {"layer": contents.layer, "width": contents.width, "per_residue": contents.per_residue}
    return shape | summary(target, contents.records, contents.weights, contents.precision)
