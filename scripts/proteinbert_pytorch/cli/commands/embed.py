"""Embed the proteins of a FASTA file or a table into HDF5 or npz.

If a run to HDF5 is interrupted, the same command goes on where it stopped.

examples:
  proteinbert embed proteins.fasta --output embeddings.h5
  proteinbert embed table.csv --output embeddings.npz --layer all --per-residue
"""

import argparse
from pathlib import Path

from .. import options
from ..running import DONE, print_json


def add_arguments(
    parser: argparse.ArgumentParser,
    default_input: Path | None = None,
    default_output: str | None = None,
) -> None:
    options.add_output(parser, "F.h5|F.npz", default_output)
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
    from ...embedding.writers import SUFFIXES, Contents
    from ..arguments import check_output, open_input, summary

    target = check_output(args, args.output, SUFFIXES)
    with open_input(args) as records:
        # Only now, so that bad input is refused without waiting for torch.
        from ...embedding.embedder import Embedder
        from ...embedding.to_file import embed_to_file
        from ..arguments import open_model

        with open_model(args) as (weights, model, world):
            embedder = Embedder(
                model,
                layer=args.layer,
                per_residue=args.per_residue,
                mean_pool=args.mean_pool,
                seq_len=args.seq_len,
                precision=args.precision,
                batch_tokens=args.batch_tokens,
                world=world,
            )
            choices = args.layer, args.per_residue, args.mean_pool, args.seq_len, embedder.precision
            embed_to_file(embedder, Contents(records, weights, *choices), target, world, args.force)
    shape = {"layer": args.layer, "width": embedder.width, "per_residue": args.per_residue}
    print_json(shape | summary(target, records, weights, embedder.precision))
    return DONE
