"""What the paired fine-tuning demos share: options, data, every printed line, and the results."""

import argparse
import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

from ..errors import ProteinBertError, warn, warnings_so_far
from ..files.formats import DEMO, stamp
from ..spec.tasks import BENCHMARKS, SYNTHETIC
from ..training.recipe import Recipe, Stage
from ..training.schedule import Epoch
from . import options
from .running import print_lines

if TYPE_CHECKING:
    from ..datasets.splits import Splits
    from ..weights.arrays import Weights

log = logging.getLogger(__name__)

FIRST_FIVE = tuple(BENCHMARKS)[:5]
_NOT_OPTIONS = ("shuffle", "precision", "feature_cache_mb")


def add_arguments(parser: argparse.ArgumentParser, output: str, names: Sequence[str]) -> None:
    parser.set_defaults(usual_benchmarks=names, benchmarks=None)
    choice = parser.add_mutually_exclusive_group()
    if len(names) > 1:
        choice.add_argument(
            "--benchmarks",
            metavar="NAME",
            nargs="+",
            help=f"any of {', '.join(BENCHMARKS)} (default: the first {len(names)})",
        )
    choice.add_argument(
        "--synthetic",
        dest="benchmarks",
        action="store_const",
        const=[SYNTHETIC],
        help="a small generated task, which is also what runs with no data and no network",
    )
    parser.add_argument("--data-dir", metavar="DIR", help="the benchmarks' folder")
    options.add_download(parser)
    parser.add_argument(
        "--lockstep",
        action="store_true",
        help="one head, one batch order and no dropout on both sides; prints each step's loss",
    )
    parser.add_argument(
        "--max-records", metavar="N", type=options.positive_int, help="a sample of each set"
    )
    options.add_settings(parser, Recipe, leave_out=_NOT_OPTIONS)
    options.add_weights(parser)
    options.add_output(parser, "F.json", output)


class Demo:
    def __init__(self, args: argparse.Namespace) -> None:
        from ..training.settings import build
        from .arguments import check_output

        self._target, self._lockstep = check_output(args, args.output, [".json"]), args.lockstep
        given = {field.name: vars(args).get(field.name) for field in fields(Recipe)}
        (recipe,) = build({name: v for name, v in given.items() if v is not None}, Recipe)
        recipe.check_all_apply(given)
        if args.lockstep and recipe.dropout and given["dropout"] is not None:
            raise ProteinBertError("--lockstep trains without dropout: leave out --dropout")
        self.recipe: Recipe = replace(recipe, dropout=0, shuffle=False) if args.lockstep else recipe
        self.benchmarks = {
            name: splits.capped(args.max_records, recipe.seed)
            for name, splits in _load(args).items()
        }
        self._results: dict[str, Any] = {}

    def begin(self, name: str, weights: "Weights") -> None:
        from ..parity.lines import weights_line

        splits = self.benchmarks[name]
        sizes = len(splits.train), len(splits.valid), len(splits.test or splits.valid)
        heading = "== {}: {}; {} training, {} validation and {} test records"
        print_lines([heading.format(name, splits.task, *sizes), weights_line(weights)])
        if splits.note:
            print_lines([f"note: {splits.note}"])
        self._name, self._steps, self._epochs = name, list[Any](), list[Any]()
        self._results[name] = {
            "data_sha256": splits.sha256(with_test=True),
            "weights_sha256": weights.sha256,
            "weights_origin": weights.origin,
            "note": splits.note,
            "steps": self._steps,
            "epochs": self._epochs,
        }

    def on_step(self, stage: Stage, loss: float) -> None:
        if self._lockstep:
            self._steps.append([stage.name, loss])
            print_lines([f"  step {len(self._steps)}: loss {loss:.5f}"])

    def on_epoch(self, epoch: Epoch) -> None:
        self._epochs.append(epoch._asdict())
        line = "stage {}, epoch {}: lr {:.2e}, loss {:.5f}, validation loss {:.5f}"
        print_lines([line.format(*epoch)])

    def end(self, scores: dict[str, Any], framework: str) -> None:
        """Save after each benchmark, but replace an earlier result only after the last."""
        from ..files.outputs import write_json
        from ..parity.lines import score_lines

        print_lines(score_lines(scores))
        self._results[self._name] |= {key: scores[key] for key in ("metric", "score", "by_length")}
        about = {"framework": framework, "lockstep": self._lockstep, "recipe": asdict(self.recipe)}
        results = {
            **stamp(DEMO),
            **about,
            "benchmarks": self._results,
            "warnings": warnings_so_far(),
        }
        unfinished = self._target.with_name(f"{self._target.name}.unfinished")
        if len(self._results) < len(self.benchmarks):
            write_json(results, unfinished)
        else:
            write_json(results, self._target)
            unfinished.unlink(missing_ok=True)

    def show_both_sides(self) -> None:
        """Print on stderr, so that the two sides' logs stay comparable."""
        from ..parity.demo_results import compare_demos

        stem, _, side = self._target.stem.rpartition("_")
        pair = [self._target.with_stem(f"{stem}_{name}") for name in ("gpu", "npu")]
        if side not in ("gpu", "npu") or not all(path.exists() for path in pair):
            log.info("wrote %s; compare_demos.py sets it beside the other side's", self._target)
            return
        try:
            print(*compare_demos(*pair)[0], sep="\n", file=sys.stderr)
        except ProteinBertError as error:
            warn(f"no table of both sides: {error}")


def _load(args: argparse.Namespace) -> dict[str, "Splits"]:
    from ..datasets.benchmarks import load_benchmark
    from ..files.download import UnavailableError

    loaded = {}
    try:
        for name in args.benchmarks or args.usual_benchmarks:
            loaded[name] = load_benchmark(
                name, args.data_dir, download=args.download, mirror=args.mirror
            )
    except UnavailableError as error:
        if loaded or args.benchmarks or args.data_dir or args.mirror:
            raise
        warn(f"{error}\nNo benchmark can be had, so the synthetic task runs instead")
        return {SYNTHETIC: load_benchmark(SYNTHETIC)}
    return loaded
