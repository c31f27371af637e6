"""Files that release 3561908 wrote still open. tests/released/stored.tar.gz holds a set of them."""

import json
import tarfile

import numpy as np
import pytest

import proteinbert_pytorch as pb
from helpers import ROOT


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "released" / "stored.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_weights_give_the_embeddings_and_predictions_that_they_gave(cli):
    cli("embed", "t.csv", "--weights", "weights.pt", "--output", "now.npz").ok()
    cli("compare", "embeddings.h5", "now.npz").ok()
    cli("predict", "t.csv", "--weights", "numeric/model.pt", "--output", "now.csv").ok()
    cli("compare", "predictions.csv", "now.csv").ok()


@pytest.mark.parametrize("task", ["numeric", "categorical"])
def test_an_interrupted_run_ends_where_that_release_did(cli, tmp_path, task):
    """That release neither scaled these labels nor sorted them by value."""
    inputs = "--train", "t.csv", "--weights", "weights.pt"
    cli("finetune", *inputs, "--output", f"{task}_stopped", "--resume").ok()
    resumed, whole = pb.load(f"{task}_stopped/model.pt"), pb.load(f"{task}/model.pt")
    assert resumed.task == whole.task
    found, expected = (pb.predict(model, ["AKDGAK", "KKKD"]) for model in (resumed, whole))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)  # as for lockstep


def test_a_finished_run_is_reported_but_takes_no_other_data(cli, tmp_path):
    before = json.loads((tmp_path / "numeric" / "metrics.json").read_text())
    assert (
        cli("finetune", "--output", "numeric", "--resume").ok().json["valid"]["score"]
        == before["valid"]["score"]
    )
    inputs = "--train", "t.csv", "--weights", "weights.pt"
    cli("finetune", *inputs, "--output", "numeric", "--resume").refused("train was")


def test_an_interrupted_embedding_resumes(cli):
    command = "embed", "t.csv", "--weights", "weights.pt", "--output", "stopped.h5"
    cli(*command, "--layer", "all").refused("unfinished run", "--force")
    assert "resuming after" in cli(*command).ok().err
    cli("compare", "embeddings.h5", "stopped.h5").ok()
