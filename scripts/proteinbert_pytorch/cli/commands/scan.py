"""Predict the effect of every single substitution, or of listed variants.

It needs a fine-tuned per-protein model. Each row is what `predict` gives for the mutated sequence,
with `effect`: the mutant's value or probability less the wild type's.

examples:
  proteinbert scan protein.fasta --weights run/model.pt --output scan.csv --plot scan.png
  proteinbert scan protein.fasta --weights run/model.pt --output two.csv --variants A24G A24G:L30P
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import ProteinBertError
from .. import options
from ..running import DONE

if TYPE_CHECKING:
    from ...sequences.records import Records
    from ...sequences.variants import Variant


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.csv")
    parser.add_argument(
        "--variants",
        metavar="A24G",
        nargs="+",
        help="these alone, with positions from 1; or a file with one a line",
    )
    parser.add_argument(
        "--class",
        dest="class_name",
        metavar="NAME",
        help="whose probability the effect is on (default: the wild type's likeliest)",
    )
    options.add_plot(parser)
    options.add_input(parser)
    options.add_model(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...runtime.progress import progress
    from ...sequences.variants import every_single
    from ..arguments import (
        check_output,
        check_plot,
        open_input,
        record_to_plot,
        report_table,
        write_table,
    )

    target, picture = check_output(args, args.output, [".csv", ".tsv"]), check_plot(args)
    with open_input(args) as records:
        drawn, listed = record_to_plot(args, records), _listed_variants(args, records, target)
        from ...embedding.predictor import Predictor
        from ...embedding.scan import Scanner
        from ...plots.scan import plot_scan
        from ..arguments import open_model

        with open_model(args) as (weights, model, world):
            predictor = Predictor(
                model, seq_len=args.seq_len, precision=args.precision, world=world
            )
            scanner, kept = Scanner(predictor, args.class_name), []

            def rows() -> Iterator[list[object]]:
                for name, seq in zip(records.ids, records.sequences(), strict=True):
                    variants = listed or list(every_single(seq))
                    with progress(len(variants), "variants") as bar:
                        yield from scanner.rows(name, seq, variants, bar.update)
                    if name == records.ids[drawn]:
                        title = f"{name[:60]}: effect on {scanner.effect_on[:60]}"
                        kept.append(
                            (scanner.effects, seq, f"{title}; weights: {weights.origin[:60]}")
                        )

            write_table(target, scanner.header, rows())
    report_table(args, target, records, weights)
    if picture and world.is_main:
        plot_scan(*kept[0], picture)
    return DONE


def _listed_variants(args: argparse.Namespace, records: "Records", target: Path) -> list["Variant"]:
    from ...files.outputs import output_path
    from ...sequences.variants import MAX_SCANNED_RESIDUES, parse_variants, read_variants

    if not args.variants:
        if max(records.lengths) > MAX_SCANNED_RESIDUES:
            raise ProteinBertError(
                f"a whole scan takes at most {MAX_SCANNED_RESIDUES} residues, not "
                f"{max(records.lengths)}: list the --variants that matter"
            )
        return []
    if len(records.ids) > 1:
        raise ProteinBertError(f"--variants needs an input of one protein, not {len(records.ids)}")
    texts = args.variants
    if len(texts) == 1 and len(texts[0]) < 255 and (path := Path(texts[0]).expanduser()).is_file():
        output_path(target, [target.suffix.lower()], [path])
        texts = read_variants(path)
    return parse_variants(texts, next(records.sequences()))
