"""Two gloo processes against one."""

import csv
import sys

import numpy as np
import pytest

import toy_tasks
from helpers import protein, run, write_fasta

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]


@pytest.fixture
def two(free_port, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port]
    return lambda *arguments: run(*TORCHRUN, *address, "-m", "proteinbert_pytorch", *arguments).ok()


def test_embeddings(cli, two, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(n % 90 + 1, n) for n in range(61)})
    embed = ["embed", fasta, "--weights", small_pickle, "--batch-tokens", 200, "--output"]
    cli(*embed, tmp_path / "one.h5").ok()
    assert two(*embed, tmp_path / "two.h5").json["written"] == 61
    cli("compare", tmp_path / "one.h5", tmp_path / "two.h5").ok()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fasta", "one.h5", "two.h5"]


def test_losses_and_predictions_when_records_do_not_divide(cli, two, small_pickle, tmp_path):
    """21 training records in batches of 5: shares of 3 and 2, and at last of 1 and none."""
    table = toy_tasks.write_table(
        tmp_path / "t.csv", *toy_tasks.labelled("categorical", True, 24, 1)
    )
    train = ["finetune", "--train", table, "--task", "categorical", "--per-residue", "--dropout", 0]
    train += ["--weights", small_pickle, "--batch-size", 5, "--seq-len", 32, "--max-epochs", 2]
    cli(*train, "--output", tmp_path / "one").ok()
    assert two(*train, "--output", tmp_path / "two").json["train_records"] == 21
    histories = [
        (tmp_path / name / "history.csv").read_text().splitlines() for name in ("one", "two")
    ]
    one, both = ([row[2:] for row in csv.reader(lines[1:])] for lines in histories)
    np.testing.assert_allclose(np.array(both, float), np.array(one, float), rtol=1e-5)

    predict = ["predict", table, "--weights", tmp_path / "two" / "model.pt", "--output"]
    cli(*predict, tmp_path / "one.csv").ok()
    two(*predict, tmp_path / "two.csv")
    cli("compare", tmp_path / "one.csv", tmp_path / "two.csv").ok()


@pytest.mark.thorough
def test_pretraining_losses(cli, two, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(n + 9, n) for n in range(30)})
    pretrain = ["pretrain", fasta, "--weights", small_pickle, "--seq-len", 32, "--batch-size", 3]
    pretrain += ["--steps-per-epoch", 4, "--max-epochs", 1, "--output"]
    one, both = cli(*pretrain, tmp_path / "one").ok().json, two(*pretrain, tmp_path / "two").json
    assert both["held_out_loss"] == pytest.approx(one["held_out_loss"], rel=1e-5)
