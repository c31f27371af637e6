import hashlib

import pytest
from sklearn.model_selection import train_test_split

import toy_tasks
from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.datasets import benchmark_files
from proteinbert_pytorch.datasets.benchmarks import load_benchmark
from proteinbert_pytorch.spec.tasks import BENCHMARKS


def write_benchmark(folder, name, splits=("train", "valid", "test")):
    files = [folder / f"{name}.{split}.csv" for split in splits]
    return [
        toy_tasks.write_table(path, *toy_tasks.labelled(*BENCHMARKS[name], 50, seed))
        for seed, path in enumerate(files)
        if path.name in benchmark_files.SHA256
    ]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_of_the_nine_loads_by_name(tmp_path, caplog, name):
    write_benchmark(tmp_path, name)
    splits = load_benchmark(name, tmp_path)
    sizes = (45, 5, 50) if name in ("signalP_binary", "scop") else (50, 50, 50)
    assert (len(splits.train), len(splits.valid), len(splits.test)) == sizes
    assert "not the published file" in caplog.text


def test_the_official_protocol(tmp_path):
    seqs, labels = toy_tasks.labelled("categorical", False, 60, 1)
    rows = [*seqs, seqs[0], "MKV"], [*labels, labels[0], ""]
    toy_tasks.write_table(tmp_path / "scop.train.csv", *rows)
    toy_tasks.write_table(tmp_path / "scop.test.csv", ["MKV"], ["only in test"])
    splits = load_benchmark("scop", tmp_path)
    expected = train_test_split(seqs, stratify=labels, test_size=0.1, random_state=0)
    assert [splits.train.seqs, splits.valid.seqs] == expected
    assert splits.task.classes == ("only in test", "rich in A", "rich in D", "rich in K")


def test_a_lone_validation_file_is_split_and_said_to_be(tmp_path):
    write_benchmark(tmp_path, "fluorescence", ["valid"])
    splits = load_benchmark("fluorescence", tmp_path)
    assert len({*splits.train.seqs, *splits.valid.seqs, *splits.test.seqs}) == 50
    assert len(splits.train) == 40 and "NOT the official split" in splits.note


def test_download_is_checked_and_kept(cli, server, small_pickle, tmp_path, monkeypatch):
    with pytest.raises(ProteinBertError, match="--data-dir"):
        load_benchmark("scop", download=False)
    files = write_benchmark(tmp_path, "scop")
    server.routes.update({f"/{path.name}": path.read_bytes() for path in files})
    with pytest.raises(ProteinBertError, match="SHA-256"):
        load_benchmark("scop", mirror=server.url)
    for path in files:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        monkeypatch.setitem(benchmark_files.SHA256, path.name, digest)
    assert len(load_benchmark("scop", mirror=server.url).test) == 50
    options = ["--weights", small_pickle, "--max-epochs", 1, "--max-records", 9, "--no-download"]
    report = (
        cli("finetune", "--benchmark", "scop", *options, "--output", tmp_path / "run").ok().json
    )
    assert (report["train_records"], report["test"]["metric"]) == (9, "accuracy")
