"""The probe, cross-validation, and splits that hold out whole groups."""

import random

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import proteinbert_pytorch as pb
import toy_tasks
from helpers import interrupt_after, protein
from proteinbert_pytorch.datasets import linear
from proteinbert_pytorch.datasets.grouping import group_folds, groups_of, hold_out_groups
from proteinbert_pytorch.datasets.labels import Dataset
from proteinbert_pytorch.finetune import finetune

NUMERIC = "numeric", False


@pytest.fixture
def probe(small_pickle, tmp_path):
    def call(data, task=NUMERIC, **settings):
        settings = {"recipe": "probe", "seq_len": 32, "force": True} | settings
        return finetune(
            data,
            task=task[0],
            per_residue=task[1],
            weights=small_pickle,
            output=tmp_path / "run",
            **settings,
        )

    return call


@pytest.mark.parametrize("task", toy_tasks.LABELLERS, ids=str)
def test_a_probe_learns_each_task_and_is_an_ordinary_model(probe, task):
    test = toy_tasks.labelled(*task, 60, 2)
    report = probe(toy_tasks.labelled(*task, 30 if task[1] else 200, 1), task, test=test, folds=2)
    model = pb.load(report["model"])
    assert pb.evaluate(model, test)["score"] == report["test"]["score"] > 0.75
    assert report["cross_validation"]["score"] > 0.75
    if task == ("binary", True):  # the probabilities are calibrated
        found = np.vstack(pb.predict(model, test[0]))
        assert found.mean() == pytest.approx("".join(test[1]).count("1") / len(found), abs=0.05)


@pytest.mark.parametrize("most_rows", [3000, 50])
def test_a_probe_is_ridge_on_the_standardised_norms(
    probe, small_model, cli, tmp_path, monkeypatch, most_rows
):
    monkeypatch.setattr(linear, "_MOST_ROWS_TO_CHOOSE_ON", most_rows)
    seqs, labels = toy_tasks.labelled(*NUMERIC, 150, 1)
    report = probe((seqs, labels))
    norms = pb.embed(small_model, seqs, layer="all", seq_len=32)[:, 24:-30].astype(float)
    features = StandardScaler().fit_transform(norms)
    expected = Ridge(report["ridge_strength"]).fit(features, labels).predict(features)
    cli("export", "--weights", report["model"], "--output", tmp_path / "m.pkl").ok()
    np.testing.assert_allclose(
        pb.predict(pb.load(tmp_path / "m.pkl"), seqs)[:, 0], expected, atol=2e-3
    )


def test_a_probe_keeps_to_its_memory_and_refuses_idle_options(probe):
    data = toy_tasks.labelled("binary", True, 200, 1)
    with pytest.warns(pb.ProteinBertWarning, match="random 1.. of 200 sequences"):
        assert probe(data, ("binary", True), feature_cache_mb=1)["valid"]["score"] > 0.9
    with pytest.raises(pb.ProteinBertError, match="--lr has no effect"):
        probe(data, lr=0.1)


@pytest.mark.parametrize(("lr", "kept"), [(3e-3, "fine-tuned"), (0.5, "probe")])
def test_probe_first_keeps_the_better_on_validation(probe, lr, kept):
    def labelled(n_records, seed):
        seqs, _ = toy_tasks.labelled(*NUMERIC, n_records, seed)
        return seqs, [seq.count("KD") - seq.count("DK") for seq in seqs]

    train, valid = labelled(800, 1), labelled(100, 2)
    report = probe(train, valid=valid, recipe="probe-first", lr=lr, max_epochs=4, dropout=0)
    assert report["kept"] == kept and report["valid"]["score"] == max(
        filter(None, report["validation_scores"].values())
    )
    found = pb.evaluate(pb.load(report["model"]), valid)
    assert found["metrics"] == pytest.approx(report["valid"]["metrics"], rel=1e-3)
    assert report["validation_scores"]["probe"] == probe(train, valid=valid)["valid"]["score"]


def test_out_of_fold_predictions_come_from_models_that_never_saw_them(probe, tmp_path):
    seqs = [protein(20, n) for n in range(60)]
    labels = np.random.RandomState(0).normal(size=60)
    frame = pd.DataFrame({"seq": seqs, "y": labels, "plate": np.arange(60) % 6})
    tables = []
    for change in (0, 50):
        frame.loc[0, "y"] += change
        report = probe(frame, folds=3, split_by="plate")
        tables.append(pd.read_csv(tmp_path / "run/out_of_fold.csv").set_index("sequence").loc[seqs])
    assert tables[1]["label"].tolist() == pytest.approx(frame["y"].tolist())
    assert report["cross_validation"]["score"] == pytest.approx(
        spearmanr(frame["y"], tables[1]["prediction"])[0]
    )
    assert (tables[0].groupby(frame["plate"].to_numpy())["fold"].nunique() == 1).all()
    is_unmoved = np.isclose(tables[0]["prediction"], tables[1]["prediction"], atol=1e-4)
    assert is_unmoved.tolist() == (tables[0]["fold"] == tables[0]["fold"].iloc[0]).tolist()


def test_finished_folds_are_not_trained_again(train, monkeypatch):
    options = "--folds", 2, "--max-epochs", 1, "--final-epochs", 0
    expected = train(*options, output="unbroken").ok().json
    with monkeypatch.context() as patch:
        interrupt_after(patch, 3)
        assert train(*options).status == 130
    resumed = train(*options, "--resume").ok()
    assert "fold 1 of" not in resumed.err and "fold 2 of" in resumed.err
    assert resumed.json["cross_validation"] == expected["cross_validation"]


def splits_of(seqs, split_by):
    groups = groups_of(Dataset(seqs, []), split_by, None)
    return [hold_out_groups(groups, 0.1, split_by), *group_folds(groups, 3, split_by)]


def test_held_out_positions_are_never_mutated_in_training():
    draw, wild_type = random.Random(0), "A" * 30
    sites = [set(draw.sample(range(30), draw.randint(1, 2))) for _ in range(200)]
    seqs = ["".join("K" if at in changed else "A" for at in range(30)) for changed in sites]
    for train, held in splits_of([*seqs, wild_type], "position"):
        trained = set().union(*(sites[i] for i in train if i < 200))
        assert 200 in train and len(held) >= 20 and all(not sites[i] & trained for i in held)


def test_similar_sequences_stay_together():
    draw = random.Random(0)

    def relative(seq):  # about 85% identical, and shorter
        return "".join(x if draw.random() < 0.85 else "W" for x in seq)[draw.randint(0, 20) :]

    seqs = [relative(protein(150, n % 15)) for n in range(60)]
    for train, held in splits_of(seqs, "similarity"):
        assert not set(train % 15) & set(held % 15) and len(train) + len(held) == 60
    with pytest.raises(pb.ProteinBertError, match="variants of one protein"):
        splits_of(seqs, "position")


def test_replicates_do_not_talk_the_probe_out_of_regularising(probe):
    seqs, noise = [protein(20, n) for n in range(60)], np.random.RandomState(0).normal(size=60)
    assert probe((seqs * 2, [*noise] * 2))["ridge_strength"] > 100
