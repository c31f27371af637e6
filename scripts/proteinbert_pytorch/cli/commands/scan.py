"""Predict the effect of every single substitution, or of listed variants.

It needs a fine-tuned per-protein model. Each row is what `predict` gives for the mutated sequence,
with `effect`: the mutant's value or probability minus the wild type's. With --zero-shot, a
pretrained model is enough, and `effect` is the log odds of the mutant residues.

examples:
  proteinbert scan protein.fasta --weights run/model.pt --output scan.csv --plot scan.png
  proteinbert scan protein.fasta --weights run/model.pt --output two.csv --variants A24G A24G:L30P
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import ProteinBertError
from ...files.paths import table_path
from .. import options
from ..running import DONE

if TYPE_CHECKING:
    from ...sequences.records import Records, Skipped
    from ...sequences.variants import Variant


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "F.csv")
    parser.add_argument(
        "--variants",
        metavar="A24G",
        nargs="+",
        help="these alone, such as A24G A24G:L30P p.Ala24Gly WT; or a file with one per row",
    )
    options.add_first_position(parser)
    parser.add_argument(
        "--zero-shot", action="store_true", help="score with a pretrained model, with no labels"
    )
    parser.add_argument("--variant-column", metavar="NAME|N", help="that file's column of variants")
    parser.add_argument("--variants-encoding", metavar="NAME", help="that file's own encoding")
    parser.add_argument(
        "--class",
        dest="class_name",
        metavar="NAME",
        help="whose probability the effect is on (default: the wild type's likeliest)",
    )
    options.add_plot(parser)
    options.add_input(parser)
    options.add_weights(parser)
    options.add_device(parser)
    options.add_precision(parser)


def run(args: argparse.Namespace) -> int:
    from ...runtime.progress import progress
    from ...sequences.variants import every_single
    from .. import arguments

    target, picture = arguments.check_table(args), arguments.check_plot(args)
    with arguments.open_input(args) as records:
        drawn = records.ids[arguments.record_to_plot(args, records)]
        form = arguments.remembered(args)
        first = form.numbering(
            next(records.sequences()) if len(records.ids) == 1 else "", args.first_position
        )
        listed, skipped = _listed_variants(args, records, first)
        with arguments.open_model(args) as (weights, model, world):
            from ...embedding.scan import make_scanner
            from ...runtime.device import computed_precision

            precision = computed_precision(args.precision, next(model.parameters()).device)
            scanner = make_scanner(
                model,
                zero_shot=args.zero_shot,
                class_name=args.class_name,
                seq_len=args.seq_len,
                precision=args.precision,
                world=world,
            )
            kept, sizes = [], []

            def rows() -> Iterator[list[object]]:
                for name, seq in zip(records.ids, records.sequences(), strict=True):
                    variants = listed or list(every_single(seq, first))
                    sizes.append(len(variants))
                    with progress(len(variants), "variants") as bar:
                        yield from scanner.rows(name, seq, variants, bar.update, first)
                    if name == drawn:
                        title = f"{name[:60]}: effect on {scanner.effect_on[:60]}"
                        kept.append(
                            (scanner.effects, seq, f"{title}; weights: {weights.origin[:60]}")
                        )

            arguments.write_table(target, scanner.header, rows())
    try:
        if picture and world.is_main:
            from ...plots.scan import plot_scan

            plot_scan(*kept[0], picture, first)
    finally:  # the table is whole, so it gets its record even if the picture fails
        records.skipped += skipped
        more = {"precision": precision, "variants": sum(sizes), "first_position": first}
        arguments.report_table(args, target, records, weights, more)
    return DONE


def _listed_variants(
    args: argparse.Namespace, records: "Records", first: int
) -> tuple[list["Variant"], list["Skipped"]]:
    from ...sequences import variants
    from ...sequences.entries import ReadOptions

    texts = args.variants or []
    is_file = len(texts) == 1 and len(texts[0]) < 255 and Path(texts[0]).expanduser().exists()
    if not is_file and (args.variant_column or args.variants_encoding):
        raise ProteinBertError("--variant-column and --variants-encoding need --variants FILE")
    if not texts:
        variants.check_whole_scan(max(records.lengths))
        return [], []
    if len(records.ids) + len(records.skipped) > 1:
        n_proteins = len(records.ids) + len(records.skipped)
        raise ProteinBertError(f"--variants needs an input of one protein, not {n_proteins}")
    entries = variants.listed_entries(texts)
    if is_file or texts[0].lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".gz", ".parquet")):
        how = ReadOptions(args.variant_column, encoding=args.variants_encoding or args.encoding)
        try:
            entries = variants.read_variant_entries(table_path(texts[0], "the variants file"), how)
        except ProteinBertError as error:
            message = str(error).replace("--seq-column", "--variant-column")
            raise ProteinBertError(message.replace("--encoding", "--variants-encoding")) from error
    seq = next(records.sequences())
    valid, skipped = variants.check_variants(entries, seq, first, args.skip_invalid)
    return list(valid.values()), skipped
