"""Reads the labelled sets that a fine-tuning run's settings name."""

import logging
from collections.abc import Mapping

from ..datasets.benchmarks import load_benchmark
from ..datasets.examples import Source, read_examples
from ..datasets.labels import infer_task
from ..datasets.splits import Splits, make_splits
from ..errors import ProteinBertError, first_few
from ..sequences.entries import ReadOptions
from .recipe import Inputs, flag

log = logging.getLogger(__name__)

_SETS = ("train", "valid", "test")
_GO_WITH_A_BENCHMARK = (
    "benchmark",
    "data_dir",
    "weights",
    "max_records",
    "skip_invalid",
    "raw_labels",
)


def read_splits(
    inputs: Inputs, in_memory: Mapping[str, Source], download: bool, mirror: str | None
) -> Splits:
    if inputs.benchmark:
        given = [name for name, value in vars(inputs).items() if value or name in in_memory]
        if unused := [flag(name) for name in given if name not in _GO_WITH_A_BENCHMARK]:
            raise ProteinBertError(
                f"--benchmark brings its own files and task: leave out {', '.join(unused)}"
            )
        return load_benchmark(inputs.benchmark, inputs.data_dir, download=download, mirror=mirror)
    sources = [in_memory.get(name, getattr(inputs, name)) for name in _SETS]
    if sources[0] is None or not inputs.task:
        raise ProteinBertError("pass --train FILE and --task, or --benchmark NAME")
    if inputs.data_dir or mirror:
        raise ProteinBertError("--data-dir and --mirror apply to a --benchmark only")
    options, skip_invalid = ReadOptions.of(inputs), inputs.skip_invalid
    train, valid, test = (
        None
        if source is None
        else read_examples(source, columns=options, skip_invalid=skip_invalid)
        for source in sources
    )
    assert train
    task = infer_task(
        inputs.task,
        inputs.per_residue,
        [train, valid] if valid else [train],
        positive=inputs.positive_label,
        separator=inputs.label_separator,
        text_order=inputs.raw_labels,
    )
    log.info("task: %s; classes: %s", task, first_few(task.classes) or "none")
    return make_splits(task, train, valid, test, skip_invalid=skip_invalid)
