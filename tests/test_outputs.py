"""No finished or half-finished work is lost, and no two jobs share a target."""

import errno
import fcntl
import signal
import subprocess
import sys
import time

import pytest

import toy_tasks
from helpers import EXAMPLE, interrupt_after, protein, run, write_fasta
from proteinbert_pytorch.finetune import finetune

PROTEINBERT = [sys.executable, "-m", "proteinbert_pytorch"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("n_epochs", [None, 0, 1], ids=["finished", "no checkpoint", "one epoch"])
def test_a_resume_with_other_inputs_is_refused(train, numeric_model, tmp_path, n_epochs):
    with pytest.MonkeyPatch.context() as patch:
        if n_epochs is not None:
            interrupt_after(patch, n_epochs)
        train()
    before = contents(tmp_path / "run")
    test = toy_tasks.write_table(tmp_path / "test.csv", *toy_tasks.labelled("binary", False, 9, 2))
    train("--resume", n_records=41).refused("have changed", "the data")
    train("--resume", "--test", test).refused("the test data")
    train("--resume", "--weights", numeric_model).refused("the starting weights")
    assert contents(tmp_path / "run") == before
    train("--resume").ok()


def test_a_finished_pretraining_is_not_resumed_on_other_data(cli, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {"a": "MKV", "b": "GGS"})
    options = ["--weights", small_pickle, "--output", tmp_path / "run", "--max-epochs", 1]
    report = cli("pretrain", fasta, *options, "--steps-per-epoch", 1, "--seq-len", 8).ok().json
    cli("pretrain", EXAMPLE, *options, "--resume").refused("the data")
    fasta.unlink()
    assert cli("pretrain", "--output", tmp_path / "run", "--resume").ok().json == report


def test_force_keeps_the_old_run_until_the_new_one_is_whole(train, monkeypatch, tmp_path):
    expected = train("--seed", 1, output="unbroken").ok().json["weights_sha256"]
    train().ok()
    before = contents(tmp_path / "run")
    train("--force", "--head-lr", 1e30, task=("numeric", False)).refused("the loss became")
    assert names(tmp_path / "run") == sorted(before)
    with monkeypatch.context() as patch:
        interrupt_after(patch, 1)
        assert train("--force", "--seed", 1).status == 130
    assert contents(tmp_path / "run") == before
    report = train("--resume", "--seed", 1).ok().json
    assert (report["weights_sha256"], report["model"]) == (expected, str(tmp_path / "run/model.pt"))
    assert names(tmp_path / "run") == sorted(before)
    assert expected.encode() in contents(tmp_path / "run")["metrics.json"]


def test_a_run_that_is_slow_to_read_holds_its_folder(small_pickle, tmp_path):
    seqs, labels = toy_tasks.labelled("binary", False, 20, 1)
    table = toy_tasks.write_table(tmp_path / "t.csv", seqs, labels)
    options = {"task": "binary", "weights": small_pickle, "output": tmp_path / "run"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    second = []

    def slowly():
        second.append(run(*PROTEINBERT, "finetune", "--train", table, *flags, "--max-epochs", 1))
        yield from labels

    finetune((seqs, slowly()), max_epochs=1, **options)
    second[0].refused("another process is training")


def started(command, folder, pattern):
    """Starts a job, and waits until it has made a file of that pattern."""
    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE)
    deadline = time.monotonic() + 120
    while not list(folder.glob(pattern)):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGKILL])
def test_one_writer_at_a_time_and_no_leftovers(cli, small_pickle, tmp_path, stop):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(900, n) for n in range(400)})
    output = "--output", tmp_path / "o.npz"
    command = ["env", "--default-signal=HUP", *PROTEINBERT, "embed", fasta, "--weights", "seeded"]
    with started([*command, *output], tmp_path, ".*.partial") as first:
        second = cli("embed", EXAMPLE, "--weights", small_pickle, *output)
        first.send_signal(stop)
    second.refused("another process is writing")
    left = [path.name for path in tmp_path.iterdir() if path != fasta]
    assert all("o.npz" in name for name in left) and bool(left) == (stop == signal.SIGKILL)
    cli("embed", EXAMPLE, "--weights", small_pickle, *output).ok()
    assert names(tmp_path) == ["in.fasta", "o.npz"]


def test_no_input_is_replaced(cli, numeric_model, small_pickle, models_dir, tmp_path):
    table = toy_tasks.write_table(tmp_path / "in.csv", ["MKV"], [1])
    before, model = table.read_text(), ("--weights", numeric_model)
    with table.open() as file:
        run(*PROTEINBERT, "predict", "-", *model, "--output", table, stdin=file).refused("an input")
    cli(
        "predict", table.rename(tmp_path / "p.csv.json"), *model, "--output", tmp_path / "p.csv"
    ).refused("an input")
    assert (tmp_path / "p.csv.json").read_text() == before
    default = models_dir / "epoch_92400_sample_23500000.pkl"
    default.write_bytes(small_pickle.read_bytes())
    cli("export", "--output", default).refused("an input")


def test_a_file_system_without_locks(cli, train, small_pickle, monkeypatch, tmp_path):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    train().warned("cannot lock")
    cli("embed", EXAMPLE, "--weights", small_pickle, "--output", tmp_path / "o.h5").warned("lock")
