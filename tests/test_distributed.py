"""Two gloo processes against one."""

import csv
import os
import signal
import subprocess
import sys
import time

import duckdb
import numpy as np
import pandas as pd
import polars as pl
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
    fasta = write_fasta(
        tmp_path / "in.fasta", {f"p{n}": protein(n % 90 + 1, n) for n in range(261)}
    )
    embed = ["embed", fasta, "--weights", small_pickle, "--batch-tokens", 200, "--output"]
    cli(*embed, tmp_path / "one.h5").ok()
    assert two(*embed, tmp_path / "two.h5").json["written"] == 261
    cli("compare", tmp_path / "one.h5", tmp_path / "two.h5").ok()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fasta", "one.h5", "two.h5"]


# Stands still in the middle of its second part.
STALLING = """
import pathlib, sys, time
from proteinbert_pytorch.cli.main import main
from proteinbert_pytorch.files import parquet
write, calls = parquet.write_groups, []
def stalling(path, *rest):
    write(path, *rest)
    if calls:
        pathlib.Path("stalled").touch()
        time.sleep(600)
    calls.append(path)
parquet.write_groups = stalling
main(sys.argv[1:])
"""


def test_a_killed_rank_holds_up_no_other_and_fewer_ranks_finish_its_work(
    cli, two, small_pickle, free_port, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    records = {f"p{n}": protein(n % 90 + 1, n) for n in range(500)}
    fasta = write_fasta(tmp_path / "in.fasta", records)
    embed = ["embed", str(fasta), "--weights", str(small_pickle), "--output", "out.parquet"]

    def start(rank, *program):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 3, "MASTER_PORT": free_port}
        environment = os.environ | {name: str(value) for name, value in place.items()}
        environment["MASTER_ADDR"] = "127.0.0.1"
        command = [sys.executable, *program, *embed]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)

    with start(1, "-c", STALLING) as stalled:
        try:
            for other in [start(rank, "-m", "proteinbert_pytorch") for rank in (0, 2)]:
                assert other.communicate(timeout=300)[0] == b"" and other.returncode == 0
            while not (tmp_path / "stalled").exists():
                assert stalled.poll() is None
                time.sleep(0.1)
            cli(*embed).refused("another process is writing")
        finally:
            stalled.send_signal(signal.SIGKILL)
    (folder,) = tmp_path.glob("out.parquet*")
    kept = {path.name: path.stat().st_mtime_ns for path in folder.glob("part-*")}
    assert "unfinished" in folder.name and "part-000001.parquet" in kept
    assert "part-000004.parquet" not in kept and not (folder / "_SUCCESS").exists()

    assert two(*embed).json["written"] == 500
    finished = {path.name: path.stat().st_mtime_ns for path in (tmp_path / "out.parquet").iterdir()}
    assert kept.items() < finished.items() and "_SUCCESS" in finished
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "in.fasta",
        "out.parquet",
        "stalled",
    ]
    by_duckdb = duckdb.sql("SELECT id FROM 'out.parquet/*.parquet'").df()
    for table in (pd.read_parquet("out.parquet"), pl.read_parquet("out.parquet"), by_duckdb):
        assert list(table["id"]) == list(records)
    cli(*embed[:-1], "one.npz").ok()
    cli("compare", "one.npz", "out.parquet").ok()
    cli(*embed).ok()
    assert (tmp_path / "out.parquet").is_file()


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
