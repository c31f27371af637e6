"""The ProteinBERT paper's nine benchmarks, split as its protocol does, and a synthetic task."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import ProteinBertError, warn
from ..files.download import UnavailableError, check_mirror, fetch
from ..files.paths import PathLike, file_sha256, models_dir
from ..sequences.entries import Label
from ..sequences.records import Skipped
from ..spec.tasks import BENCHMARKS, SYNTHETIC
from . import benchmark_files
from .examples import Example, Examples, read_examples
from .labels import infer_task
from .splits import Splits, hold_out, make_splits

log = logging.getLogger(__name__)

_SPLITS = ("train", "valid", "test")
_TIMEOUT_SECONDS = 30


def load_benchmark(
    name: str,
    data_dir: PathLike | None = None,
    *,
    download: bool = True,
    mirror: str | None = None,
) -> Splits:
    """Files come from `data_dir` alone if it is given, and otherwise are downloaded once."""
    if mirror and (data_dir or not download):
        raise ProteinBertError("--mirror has no effect with --data-dir or --no-download")
    if name == SYNTHETIC:
        if data_dir or mirror:
            raise ProteinBertError("the synthetic task has no files for --data-dir or --mirror")
        return _synthetic()
    if name not in BENCHMARKS:
        raise ProteinBertError(
            f"no benchmark is called {name!r}. Choose from {', '.join([*BENCHMARKS, SYNTHETIC])}"
        )
    folder = Path(data_dir).expanduser() if data_dir else models_dir() / "protein_benchmarks"
    sources = [check_mirror(mirror)] if mirror else list(benchmark_files.SOURCES)
    if data_dir or not download:
        sources = []
    paths = [folder / f"{name}.{split}.csv" for split in _SPLITS]
    if not sources and not paths[0].exists() and paths[1].exists():
        return _from_validation_file(name, paths[1], paths[2])
    train, valid, test = (_read(path, sources) for path in paths)
    assert train
    task = infer_task(
        *BENCHMARKS[name], [found for found in (train, valid, test) if found], text_order=True
    )
    return make_splits(task, train, valid, test, skip_invalid=True)


def _from_validation_file(name: str, valid_path: Path, test_path: Path) -> Splits:
    """For a folder without the training file, which is the largest."""
    valid, test = _read(valid_path, []), _read(test_path, []) if test_path.exists() else None
    assert valid
    task = infer_task(*BENCHMARKS[name], [valid, test] if test else [valid], text_order=True)
    splits = make_splits(task, valid, None, test, skip_invalid=True)
    if test is None:
        train, held_out = hold_out(splits.train, task)
        splits = replace(splits, train=train, test=held_out)
    note = f"NOT the official split: there is no training file, so {valid_path.name} was split"
    warn(note)
    return replace(splits, note=note)


def _read(path: Path, sources: list[str]) -> Examples | None:
    sha256 = benchmark_files.SHA256.get(path.name)
    if sha256 is None:
        return None  # two benchmarks have no validation file
    if sources:
        urls = [f"{source.rstrip('/')}/{path.name}" for source in sources]
        if path.exists() and file_sha256(path) != sha256:
            raise ProteinBertError(
                f"{path} is damaged: its SHA-256 is not the published one. Remove it, and it will "
                "be downloaded again"
            )
        fetch(urls, sha256, path, timeout=_TIMEOUT_SECONDS)
    elif not path.exists():
        raise UnavailableError(
            f"{path} does not exist. Name its folder with --data-dir, or allow the download. "
            f"The benchmark `{SYNTHETIC}` needs no files"
        )
    elif file_sha256(path) != sha256:
        warn(f"{path} is not the published file, so results are not the benchmark's")
    examples = read_examples(path, skip_invalid=True)
    firsts: dict[tuple[str, Label], Example] = {}
    repeats = []
    for row in examples.rows:
        if (first := firsts.setdefault((row.seq, row.label), row)) is not row:
            repeats.append(Skipped(row.id, row.place, f"a copy of {first.place}"))
    if repeats:
        log.info(
            "%s: dropped %d copied rows, as the official protocol does", path.name, len(repeats)
        )
    return Examples(examples.name, list(firsts.values()), [*examples.skipped, *repeats])


def _synthetic() -> Splits:
    """Random sequences, half of them with a hydrophobic stretch near the start."""
    random = np.random.RandomState(0)

    def draw(n_records: int) -> Examples:
        residues = random.choice(list("ACDEFGHIKLMNPQRSTVWY"), (n_records, 40))
        residues[::2, 4:14] = random.choice(list("AILVF"), (n_records // 2, 10))
        return read_examples((list(map("".join, residues)), [1, 0] * (n_records // 2)))

    note = "this task is synthetic: its scores say nothing about real proteins"
    warn(note)
    train, valid, test = draw(256), draw(64), draw(64)
    return replace(make_splits(infer_task("binary", False, [train]), train, valid, test), note=note)
