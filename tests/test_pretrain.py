import csv

import h5py
import numpy as np
import pytest

import proteinbert_pytorch as proteinbert
import toy_tasks
from helpers import EXAMPLE, OFFICIAL_SIDE, SMALL, protein, run_official, write_fasta
from proteinbert_pytorch.datasets.corpus import open_corpus
from proteinbert_pytorch.sequences.entries import ReadOptions
from proteinbert_pytorch.spec.architecture import PAD
from proteinbert_pytorch.spec.tokens import tokenize_seqs
from proteinbert_pytorch.training import run_folder
from proteinbert_pytorch.training.adam import KerasAdam
from proteinbert_pytorch.training.denoising import denoising_loss
from proteinbert_pytorch.training.noise import Noised, add_noise
from proteinbert_pytorch.training.recipe import Pretraining

SHORT = ["--seq-len", 32, "--batch-size", 8, "--steps-per-epoch", 10, "--max-epochs", 3]


@pytest.fixture
def fasta(tmp_path):
    seqs = {f"p{n}": protein(10 + n, n) for n in range(40)}
    return write_fasta(tmp_path / "in.fasta", seqs)


def official_set(path, n_annotations):
    with h5py.File(path, "w") as file:
        file["seqs"] = np.array([protein(20, n) for n in range(40)], h5py.string_dtype())
        file["seq_lengths"] = np.full(40, 20)
        file["annotation_masks"] = np.random.RandomState(0).rand(40, n_annotations) < 0.3
        file["test_set_mask"] = np.arange(40) == 3
        file["included_annotations"] = [f"GO:{n}" for n in range(n_annotations)]
    return path


@pytest.mark.tensorflow
def test_losses_on_one_noised_batch_equal_the_official_ones(small_pickle, small_model, tmp_path):
    truth = np.random.RandomState(0).rand(8, SMALL.n_annotations) < 0.2
    truth[:2] = False
    np.savez(tmp_path / "in.npz", seqs=[protein(5 * n + 4, n) for n in range(8)], annotations=truth)
    files = tmp_path / "in.npz", tmp_path / "out.npz"
    run_official(OFFICIAL_SIDE / "pretraining_steps.py", small_pickle, *files).ok()
    official = np.load(files[1])
    batch = list(
        map(Noised, *(official[key] for key in ("tokens", "annotations", "true_tokens")), truth)
    )
    adam, losses = KerasAdam(list(small_model.parameters())), []
    for _ in range(3):
        loss = denoising_loss(small_model, batch) / len(batch)
        loss.backward()
        adam.step(Pretraining.lr)
        losses.append(loss.item())
    assert losses == pytest.approx(official["losses"], rel=5e-5)
    assert np.diff(losses) == pytest.approx(np.diff(official["losses"]), rel=1e-3)


def test_noise_has_the_original_rates():
    random, truth = np.random.RandomState(0), np.arange(4000) < 100
    drawn = [add_noise(protein(50), truth, 100, random) for _ in range(2000)]
    tokens, shown, true_tokens, _ = map(np.array, zip(*drawn, strict=True))
    assert (true_tokens == tokenize_seqs([protein(50)], 100)).all()
    for positions in (true_tokens == PAD, true_tokens != PAD):
        assert (tokens != true_tokens)[positions].mean() == pytest.approx(0.05 * 25 / 26, rel=0.05)
    told = shown[shown.any(axis=1)]
    assert len(told) / len(shown) == pytest.approx(0.5, abs=0.04)
    assert told[:, :100].mean() == pytest.approx(0.75, abs=0.01)
    assert told[:, 100:].mean() == pytest.approx(1e-4, rel=0.2)


def test_a_long_protein_is_cropped_anywhere():
    seq, random = "ACDEFGHIK", np.random.RandomState(0)
    crops = {tuple(add_noise(seq, np.zeros(1, bool), 8, random).true_tokens) for _ in range(60)}
    whole = tokenize_seqs([seq], 11)[0]
    assert crops == {tuple(whole[start : start + 8]) for start in range(4)}


def test_held_out_loss_falls_and_the_result_works_elsewhere(cli, small_pickle, fasta, tmp_path):
    pretrain = ["pretrain", fasta, "--weights", small_pickle, *SHORT, "--lr", 3e-3]
    report = cli(*pretrain, "--output", tmp_path / "run").ok().json
    assert report["held_out_loss"] < 0.7 * report["held_out_loss_before"]
    model = ["--weights", report["model"]]
    cli("embed", EXAMPLE, *model, "--output", tmp_path / "e.h5").ok()
    cli("attention", EXAMPLE, *model, "--output", tmp_path / "a.npz").ok()
    cli("export", *model, "--output", tmp_path / "m.pkl").ok()
    table = toy_tasks.write_table(tmp_path / "t.csv", *toy_tasks.labelled("numeric", False, 12, 1))
    tune = ["--train", table, "--task", "numeric", "--max-epochs", 1, "--seq-len", 32]
    cli("finetune", *tune, *model, "--output", tmp_path / "tuned").ok()


def test_a_resumed_run_ends_as_an_unbroken_one(cli, small_pickle, fasta, tmp_path, monkeypatch):
    pretrain = ["pretrain", fasta, "--weights", small_pickle, *SHORT, "--output"]
    unbroken = cli(*pretrain, tmp_path / "whole").ok().json

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write_csv", interrupt)
        assert cli(*pretrain, tmp_path / "cut").status == 130
    resumed = cli("pretrain", "--output", tmp_path / "cut", "--resume").ok()
    assert "epoch 1:" not in resumed.err
    assert resumed.json | {"model": ""} == unbroken | {"model": ""}
    assert len(list(csv.reader((tmp_path / "cut" / "history.csv").open()))) == 4


def test_the_official_data_set(cli, small_pickle, tmp_path):
    data = official_set(tmp_path / "set.h5", SMALL.n_annotations)
    with open_corpus(data, ReadOptions(), False) as corpus, h5py.File(data) as file:
        assert corpus.record(3) == (protein(20, 3), None)
        assert (corpus.record(4)[1] == file["annotation_masks"][4]).all()
    pretrain = ["--weights", small_pickle, *SHORT, "--output", tmp_path / "run"]
    cli("pretrain", official_set(tmp_path / "other.h5", 9), *pretrain).refused("9 annotations")
    before, after = small_pickle, cli("pretrain", data, *pretrain).ok().json["model"]
    heads = [proteinbert.load(path).output_annotations.bias for path in (before, after)]
    assert (heads[0] != heads[1]).all()


def test_from_scratch(cli, tmp_path):
    data = official_set(tmp_path / "set.h5", 9)
    one_step = ["--seq-len", 24, "--batch-size", 2, "--steps-per-epoch", 1, "--max-epochs", 1]
    report = cli("pretrain", data, "--from-scratch", *one_step, "--output", tmp_path / "r").ok()
    assert proteinbert.load(report.json["model"]).config.n_annotations == 9
