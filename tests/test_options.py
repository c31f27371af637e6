"""An option works or is refused, and a failing device is status 2."""

import json
import shutil
import sys

import pytest
import torch

from helpers import EXAMPLE, ROOT, protein, run
from proteinbert_pytorch.training.loop import Trainer
from proteinbert_pytorch.weights import published
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.seeded import seeded_weights
from proteinbert_pytorch.weights.tensorflow_files import read_official

SHORT = ["--max-epochs", 1, "--final-epochs", 0, "--seq-len", 64, "--max-records", 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label-separator", ";"], "multilabel task only"),
        (["--data-dir", "."], "--benchmark only"),
        (["--no-head-stage", "--head-lr", 0.1], "--head-lr has no effect"),
        (["--final-epochs", 0, "--final-lr", 0.1], "--final-lr has no effect"),
    ],
)
def test_a_training_option_that_would_do_nothing(train, options, message):
    train(*options).refused(message)


@pytest.mark.parametrize("option", ["--seq-column", "--label-column", "--positive-label"])
def test_a_benchmark_brings_its_own_columns(cli, small_pickle, tmp_path, option):
    chosen = "--benchmark", "synthetic", "--weights", small_pickle, "--output", tmp_path / "run"
    cli("finetune", *chosen, *SHORT, option, "x").refused(option)


def test_options_of_convert_that_the_file_contradicts(cli, numeric_model, tmp_path):
    exported, output = tmp_path / "m.pkl", ("--output", tmp_path / "m.pt")
    cli("export", "--weights", numeric_model, "--output", exported).ok()
    cli("convert", "--input", exported, *output, "--dilation", 3).refused("dilation is 5, not 3")
    cli("convert", "--input", exported, *output, "--backbone", "--seq-len", 9).refused("not apply")
    cli("convert", "--input", "seeded", *output, "--task", "binary").refused("do not apply")


def test_a_length_that_the_model_was_not_trained_at(cli, numeric_model, tmp_path):
    output = "--output", tmp_path / "p.csv"
    cli("predict", EXAMPLE, "--weights", numeric_model, *output, "--seq-len", "fit").warned(
        "at seq_len 64"
    )


def test_a_benchmarks_skipped_rows_are_listed(cli, small_pickle, tmp_path):
    rows = [f"{n % 2},{protein(9, n)}\n" for n in range(30)]
    for name in ("train", "test"):
        text = "".join(["label,seq\n", *rows, rows[0], "1,\n"])
        (tmp_path / f"signalP_binary.{name}.csv").write_text(text)
    chosen = "--benchmark", "signalP_binary", "--data-dir", tmp_path, "--weights", small_pickle
    cli("finetune", *chosen, *SHORT, "--output", tmp_path / "run").warned("not the published file")
    skipped = json.loads((tmp_path / "run" / "metrics.json").read_text())["skipped"]
    assert sorted(record["id"] for record in skipped) == ["row31", "row31", "row32", "row32"]


def test_a_damaged_benchmark_file_stops_a_run_and_a_demo(cli, small_pickle, models_dir, tmp_path):
    # It is refused before any download.
    (models_dir / "protein_benchmarks").mkdir()
    (models_dir / "protein_benchmarks" / "signalP_binary.train.csv").write_text("label,seq\n")
    options = ["--weights", small_pickle, *SHORT]
    result = cli("finetune", "--benchmark", "signalP_binary", *options, "--output", tmp_path / "r")
    assert "--force" not in result.refused("is damaged", "Remove it").err
    demo = ROOT / "scripts" / "demo_scripts" / "demo1_signalP_npu.py"
    run(sys.executable, demo, *options, cwd=tmp_path).refused("is damaged")


def test_both_sides_have_one_default(cli, small_pickle, small_weights, models_dir):
    other = seeded_weights(small_weights.config, seed=2)
    write_official(other, published.pickle_path())
    shutil.copy(small_pickle, models_dir / "supplied.pkl")
    default = "--output", published.converted_path()
    cli("convert", "--input", small_pickle, *default).ok()  # as `setup.sh --weights` does
    assert read_official(None).sha256 == small_weights.sha256
    cli("convert").ok()
    assert read_official(None).sha256 == other.sha256
    (models_dir / "supplied.pkl").unlink()
    cli("convert", "--input", small_pickle, *default).ok()
    cli("pack", "--output", models_dir / "p.tar").refused("no pickle beside it has the same values")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), "--batch-size"),
        (RuntimeError("NPU out of memory."), "--batch-size"),
        (MemoryError(), "--batch-size"),
        (RuntimeError("call aclnnConvolution failed, error code 507015"), "doctor"),
    ],
    ids=["cuda", "npu", "host", "device"],
)
def test_a_failing_device_is_status_2(train, monkeypatch, error, advice):
    def fail(*_):
        raise error

    monkeypatch.setattr(Trainer, "train_step", fail)
    train().refused(advice)
