"""Reads the labelled sets that a fine-tuning run's settings name."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from ..datasets.benchmarks import load_benchmark
from ..datasets.examples import Examples, Source, by_split, only, read_examples
from ..datasets.labels import infer_task
from ..datasets.splits import Splits, make_splits
from ..errors import ProteinBertError, first_few
from ..sequences.entries import ReadOptions
from ..sequences.records import read_wild_type
from .recipe import Inputs, flag
from .settings import SETS

log = logging.getLogger(__name__)

_GO_WITH_A_BENCHMARK = (
    "benchmark",
    "data_dir",
    "weights",
    "max_records",
    "skip_invalid",
    "raw_labels",
    "recipe",
    "folds",
)


def read_splits(
    inputs: Inputs, in_memory: Mapping[str, Source], download: bool, mirror: str | None
) -> Splits:
    if inputs.benchmark:
        given = [
            name
            for name, value in vars(inputs).items()
            if value != getattr(Inputs, name) or name in in_memory
        ]
        if unused := [flag(name) for name in given if name not in _GO_WITH_A_BENCHMARK]:
            raise ProteinBertError(
                f"--benchmark brings its own files and task: leave out {', '.join(unused)}"
            )
        return load_benchmark(inputs.benchmark, inputs.data_dir, download=download, mirror=mirror)
    sources = [in_memory.get(name, getattr(inputs, name)) for name in SETS]
    if sources[0] is None or not inputs.task:
        raise ProteinBertError("pass --train FILE and --task, or --benchmark NAME")
    if inputs.data_dir or mirror:
        raise ProteinBertError("--data-dir and --mirror apply to a --benchmark only")
    if inputs.first_position is not None and not inputs.wild_type:
        raise ProteinBertError("--first-position numbers a --wild-type: pass that too")
    sets = _read_sets(inputs, sources)
    if "valid" in sets and inputs.split_by != "random" and not inputs.folds:
        raise ProteinBertError(
            "--split-by has no effect: a validation set is given, and no --folds"
        )
    task = infer_task(
        inputs.task,
        inputs.per_residue,
        [examples for name, examples in sets.items() if name != "test"],
        positive=inputs.positive_label,
        separator=inputs.label_separator,
        text_order=inputs.raw_labels,
    )
    log.info("task: %s; classes: %s", task, first_few(task.classes) or "none")
    train, valid, test = sets["train"], sets.get("valid"), sets.get("test")
    splits = make_splits(
        task, train, valid, test, skip_invalid=inputs.skip_invalid, split_by=inputs.split_by
    )
    return replace(splits, valid_is_given=sources[1] is not None)


def _read_sets(inputs: Inputs, sources: list[Source | None]) -> dict[str, Examples]:
    """Read each set from its own source or, without one, from its rows of the training table."""
    options = ReadOptions.of(inputs)._replace(
        wild_type=read_wild_type(inputs.wild_type) if inputs.wild_type else None,
        group=None if inputs.split_by in ("random", "position", "similarity") else inputs.split_by,
        is_binary=inputs.task == "binary",
    )
    given = {name: s for name, s in zip(SETS, sources, strict=True) if s is not None}
    sets = {}
    for name, source in given.items():
        # Only the training table must have the columns that divide it.
        how = options if name == "train" else _without_required_marks(options)
        examples = read_examples(source, columns=how, skip_invalid=inputs.skip_invalid)
        parts = by_split(examples, how.split not in (None, "none"), inputs.skip_invalid)
        if name == "train" and parts:
            if "train" not in parts:
                raise ProteinBertError(
                    f"no row of {examples.name} is marked train. --split-column none trains on all"
                )
            log.info("using the marked split: %s", {n: len(p.rows) for n, p in parts.items()})
            sets = {
                other: parts.pop(other) for other in SETS if other in parts and other not in given
            }
        sets[name] = only(parts, name) if name in parts else examples
    return {name: sets[name] for name in SETS if name in sets}


def _without_required_marks(options: ReadOptions) -> ReadOptions:
    return options._replace(group=None, split="none" if options.split == "none" else None)
