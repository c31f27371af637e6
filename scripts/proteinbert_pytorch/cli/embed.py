"""Embed the proteins of a FASTA, CSV or TSV file into HDF5 or npz.

examples:
  proteinbert embed proteins.fasta --output embeddings.h5
  proteinbert embed table.csv --output embeddings.npz --layer all --per-residue
"""

import argparse
from pathlib import Path

from . import options
from .running import DONE, print_json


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
        help="last (the default): 512 values, or 128 a residue; all: 15,599, or 1,562 a residue; "
        "or a Keras layer name",
    )
    shape = parser.add_mutually_exclusive_group()
    shape.add_argument("--per-residue", action="store_true", help="one row a residue")
    shape.add_argument("--mean-pool", action="store_true", help="the mean of those rows")
    options.add_input(parser, default_input)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)
    parser.add_argument(
        "--batch-tokens",
        metavar="N",
        type=options.positive_int,
        help="positions a batch (default: 4096 on a CPU, otherwise 65536)",
    )


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..data.files import output_path
    from ..data.writers import SUFFIXES, Contents, write_embeddings
    from .inputs import open_input

    target = output_path(args.output, SUFFIXES, filter(None, [args.input, args.weights]))
    with open_input(args) as records:
        # Only now, so that bad input is refused without waiting for torch.
        from ..convert_weights import build_model, read_weights
        from ..device import select_device
        from ..embedder import Embedder

        device = select_device(args.device, announce=True)
        weights = read_weights(args.weights)
        embedder = Embedder(
            build_model(weights).to(device),
            layer=args.layer,
            per_residue=args.per_residue,
            mean_pool=args.mean_pool,
            seq_len=args.seq_len,
            precision=args.precision,
            batch_tokens=args.batch_tokens,
        )
        settings = {
            "weights_origin": weights.origin,
            "weights_sha256": weights.sha256,
            "layer": args.layer,
            "pooling": "mean" if args.mean_pool else "none",
            "seq_len_rule": str(args.seq_len),
            "precision": args.precision,
        }
        contents = Contents(
            ids=records.ids,
            lengths=records.lengths,
            seq_lens=[embedder.padded_length(length) for length in records.lengths],
            width=embedder.width,
            per_residue=args.per_residue,
            settings={**settings, "skipped": records.skipped_as_json()},
        )
        with tqdm(total=len(records.ids), unit=" proteins", mininterval=1) as bar:
            write_embeddings(target, contents, embedder.stream(records.sequences(), bar.update))
    print_json(
        {
            "output": str(target),
            "written": len(records.ids),
            "width": embedder.width,
            "per_residue": args.per_residue,
            **settings,
            **records.counts,
            "skipped": [record._asdict() for record in records.skipped],
        }
    )
    return DONE
