import csv
import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import proteinbert_pytorch
import toy_tasks
from helpers import ROOT, interrupt_after, protein, write_fasta
from proteinbert_pytorch.convert_weights import read_weights
from proteinbert_pytorch.finetune import finetune, prepare
from proteinbert_pytorch.training import supervised
from proteinbert_pytorch.training.recipe import Recipe


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.mark.draws
@pytest.mark.parametrize("task", toy_tasks.LABELLERS, ids=str)
def test_each_task_is_learnt_saved_and_predicted(train, cli, tmp_path, task):
    test = toy_tasks.write_table(tmp_path / "test.csv", *toy_tasks.labelled(*task, 40, 2))
    report = (
        train("--test", test, "--lr", 3e-3, "--dropout", 0.1, task=task, n_records=200).ok().json
    )
    assert report["test"]["score"] > 0.75
    model = tmp_path / "run" / "model.pt"
    assert (
        cli("evaluate", test, "--weights", model, "--json").json["score"] == report["test"]["score"]
    )
    assert "seq_len\trecords" in cli("evaluate", test, "--weights", model).ok().out

    fasta = write_fasta(tmp_path / "in.fasta", {"=1+1": "KKKKKKKKKK", "long": protein(600)})
    cli("predict", fasta, "--weights", model, "--output", tmp_path / "p.csv").ok()
    rows = rows_of(tmp_path / "p.csv")
    assert len(rows) == (610 if task[1] else 2)
    assert [(row["id"], row["seq_len"]) for row in (rows[0], rows[-1])] == [
        ("'=1+1", "32"),
        ("long", "1024"),
    ]
    right = str(toy_tasks.LABELLERS[task]("K"))
    if task[0] == "numeric":
        assert float(rows[0]["prediction"]) == pytest.approx(float(right), abs=0.5)
    else:
        assert rows[0]["prediction"] == right and float(rows[0][f"probability_{right}"]) > 0.5
    sidecar = json.loads((tmp_path / "p.csv.json").read_text())
    assert sidecar["weights_sha256"] == report["weights_sha256"]


def test_the_multilabel_and_numeric_residue_losses_by_hand(small_weights):
    """The two tasks that the official package lacks."""
    for kind, per_residue in (("multilabel", False), ("numeric", True)):
        splits, recipe = toy_tasks.splits(kind, per_residue), Recipe(seq_len=64)
        model, _ = prepare(small_weights, splits, recipe, torch.device("cpu"))
        objective = supervised.Supervised(model, splits, recipe, recipe.stages()[1])
        (loss,) = objective.losses([0], training=False)
        (output,), target = (
            proteinbert_pytorch.predict(model, splits.valid.seqs[:1]),
            splits.valid.targets[0],
        )
        if per_residue:
            expected = np.sum((output[:, 0] - target) ** 2) / 64
        else:
            expected = -np.mean(np.log(np.where(target, output, 1 - output)))
        assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_the_runs_files_and_their_reuse(train, cli, small_pickle, tmp_path):
    first = train("--seed", 3).ok().json
    run = tmp_path / "run"
    files = ["history.csv", "loss.png", "metrics.json", "model.pt", "scores.png", "settings.yaml"]
    assert sorted(path.name for path in run.iterdir()) == files
    assert [row["stage"] for row in rows_of(run / "history.csv")] == ["head"] * 2 + ["all"] * 2 + [
        "long"
    ]
    again = cli("finetune", "--config", run / "settings.yaml", "--output", tmp_path / "b").ok().json
    other = cli(
        "finetune", "--config", run / "settings.yaml", "--seed", 4, "--output", tmp_path / "c"
    )
    assert first["weights_sha256"] == again["weights_sha256"] != other.ok().json["weights_sha256"]

    tuned = ["--weights", run / "model.pt", "--output", tmp_path / "o.npz"]
    cli("embed", tmp_path / "t.csv", *tuned).ok()
    assert set(np.load(tmp_path / "o.npz")["seq_len"]) == {32}
    cli("attention", tmp_path / "t.csv", *tuned, "--baseline", small_pickle).ok()
    assert np.load(tmp_path / "o.npz")["change"].any()


def test_a_run_is_never_replaced_unasked(train, tmp_path):
    before = train().ok().json["weights_sha256"]
    (tmp_path / "run" / "notes.txt").write_text("mine")
    train("--seed", 1).refused("already holds a run")
    train("--seed", 1, "--resume").refused("seed was 0, not 1")
    train("--force", "--label-column", "absent").refused("--label-column")
    train("--force", "--weights", tmp_path / "run" / "model.pt").refused("is also an input")
    assert train("--resume").ok().json["weights_sha256"] == before
    assert read_weights(tmp_path / "run" / "model.pt").sha256 == before
    assert train("--seed", 1, "--force").ok().json["weights_sha256"] != before
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"


def test_resuming_after_every_epoch_ends_where_an_unbroken_run_does(train, monkeypatch, tmp_path):
    options = ["--max-epochs", 40, "--head-lr", 0.3, "--lr", 0.02, "--final-epochs", 2]
    unbroken = train(*options, output="unbroken").ok().json
    stages = [row["stage"] for row in rows_of(tmp_path / "unbroken" / "history.csv")]
    # Both stages stopped early, and so restored their best.
    assert all(0 < stages.count(stage) < 40 for stage in ("head", "all"))
    for _ in range(unbroken["epochs"]):
        with monkeypatch.context() as patch:
            interrupt_after(patch, 1)
            result = train(*options, "--resume")
    assert result.ok().json["weights_sha256"] == unbroken["weights_sha256"]
    assert rows_of(tmp_path / "run" / "history.csv") == rows_of(
        tmp_path / "unbroken" / "history.csv"
    )


def test_resuming_on_changed_data_is_refused(train, monkeypatch):
    interrupt_after(monkeypatch, 1)
    assert train().status == 130
    train("--resume", n_records=41).refused("have changed", "the data")


def test_a_killed_script_resumes_and_holds_its_folder_meanwhile(train, cli, tmp_path):
    unbroken = train("--max-epochs", 3, output="unbroken").ok().json
    script, run = ROOT / "deploy_toolkit" / "finetune_npu.py", tmp_path / "run"
    command = [sys.executable, script, "--config", tmp_path / "unbroken" / "settings.yaml"]
    with subprocess.Popen(
        [*command, "--output", run], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("stage all, epoch 1"))
        process.send_signal(signal.SIGSTOP)
        second = cli("finetune", "--output", run, "--resume")
        process.kill()
    second.refused("another process is training")
    resumed = cli("finetune", "--output", run, "--resume").ok()
    assert "stage head" not in resumed.err
    assert resumed.json["weights_sha256"] == unbroken["weights_sha256"]


@pytest.mark.parametrize(("megabytes", "passes"), [(1, 1), (0, 2)])
def test_stage_one_computes_features_once_if_they_fit(small_weights, megabytes, passes):
    splits = toy_tasks.splits("binary", False)
    recipe = Recipe(max_epochs=2, seq_len=256, feature_cache_mb=megabytes)
    model, trainer = prepare(small_weights, splits, recipe, torch.device("cpu"))
    rows = []
    model.blocks[0].register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    epochs = trainer.epochs()
    assert [next(epochs).stage, next(epochs).stage] == ["head", "head"]
    assert sum(rows) == passes * (78 + 14)


def test_a_batch_in_parts_has_the_whole_batchs_loss(train, monkeypatch, tmp_path):
    train("--dropout", 0, output="whole").ok()
    monkeypatch.setattr(supervised, "default_token_budget", lambda device: 70)
    train("--dropout", 0, "--feature-cache-mb", 0, output="parts").ok()
    whole, parts = (rows_of(tmp_path / name / "history.csv") for name in ("whole", "parts"))
    assert [float(r["loss"]) for r in parts] == pytest.approx(
        [float(r["loss"]) for r in whole], 1e-3
    )


def test_long_records_are_left_out_and_counted(train):
    seqs, _ = toy_tasks.labelled("binary", False, 40, 1)
    n_long = sum(len(seq) > 22 for seq in seqs)
    report = train("--seq-len", 24).ok().json
    assert report["too_long_by_stage"] == {"head": n_long, "all": n_long, "long": 0} and n_long


def test_an_unseen_class_is_announced_first_and_counts_as_wrong(train, tmp_path):
    test = toy_tasks.write_table(tmp_path / "test.csv", ["KKKK", "DDDD"], ["new", "new"])
    result = train("--test", test, task=("categorical", False)).ok()
    assert result.err.index("not in train") < result.err.index("epoch 1")
    scores = json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]
    assert scores["score"] == 0 and scores["confusion"]["rows"][-1] == "new"


def test_a_loss_that_turns_nan_stops_the_run(train, tmp_path):
    train("--head-lr", 1e30, task=("numeric", False)).refused("the loss became", "stage head")
    assert not (tmp_path / "run" / "model.pt").exists()


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("", "is empty"),
        ("epochs: 3", "unknown settings ['epochs']"),
        ("lr: fast", "lr must be a number"),
        ("final-epochs: 1.5", "a whole number"),
        ("dropout: 1", "dropout must be"),
        ("precision: fp16", "fp32 or bf16"),
        ("- a list", "name: value"),
        ("lr: [", "not valid YAML"),
    ],
)
def test_bad_settings(train, tmp_path, yaml, message):
    (tmp_path / "c.yaml").write_text(yaml)
    train("--config", tmp_path / "c.yaml").refused(message)
    assert not (tmp_path / "run").exists()


def test_yaml_as_people_write_it(train, tmp_path):
    (tmp_path / "c.yaml").write_text("lr: 1e-3\npositive-label: no\nhead_stage: false\n")
    assert train("--config", tmp_path / "c.yaml").ok().json["task"]["classes"] == ["yes", "no"]
    first = rows_of(tmp_path / "run" / "history.csv")[0]
    assert (first["stage"], first["lr"]) == ("all", "0.001")


def test_the_python_api_takes_lists_and_bf16(small_pickle, tmp_path):
    seqs, labels = toy_tasks.labelled("multilabel", False, 30, 1)
    lists = seqs, [label.split(";") for label in labels]
    options = {"task": "multilabel", "max_epochs": 1, "seq_len": 32, "precision": "bf16"}
    metrics = finetune(lists, weights=small_pickle, output=tmp_path, **options)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    model = proteinbert_pytorch.load(metrics["model"])
    assert model.task.classes == ("A", "D", "K")
    assert math.isfinite(proteinbert_pytorch.predict(model, seqs).sum())


def test_predict_needs_a_head(cli, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {"a": "MKV"})
    cli("predict", fasta, "--weights", small_pickle, "--output", tmp_path / "p.csv").refused(
        "no head"
    )
