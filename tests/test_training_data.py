"""Labels of any unit and any type give the right model, or a message."""

import csv

import numpy as np
import pytest
import torch

import proteinbert_pytorch as pb
import toy_tasks
from helpers import protein
from proteinbert_pytorch.finetune import finetune

NUMERIC = "numeric", False


@pytest.fixture
def fit(small_pickle, tmp_path):
    def call(seqs, labels, task, **settings):
        settings = {"max_epochs": 1, "final_epochs": 0, "seq_len": 32, "force": True} | settings
        metrics = finetune(
            (seqs, labels), task=task, weights=small_pickle, output=tmp_path, **settings
        )
        return pb.load(metrics["model"])

    return call


def test_the_unit_of_numeric_labels_does_not_matter(train, cli, tmp_path):
    seqs, labels = toy_tasks.labelled(*NUMERIC, 80, 1)
    found = []
    for offset, unit in (0, 1), (50_000, 8_000), (5e-8, 1e-8):
        rows = seqs, [offset + unit * label for label in labels]
        train("--force", "--dropout", 0, task=NUMERIC, rows=rows).ok()
        cli("export", "--weights", tmp_path / "run/model.pt", "--output", tmp_path / "m.pkl").ok()
        found.append((pb.predict(pb.load(tmp_path / "m.pkl"), seqs)[:, 0] - offset) / unit)
    np.testing.assert_allclose(found[1:], [found[0], found[0]], atol=1e-3)
    assert np.mean((found[0] - labels) ** 2) < np.var(labels)


def test_the_reported_loss_is_that_of_predict_and_a_harmful_last_stage_is_named(train, tmp_path):
    seqs, labels = toy_tasks.labelled(*NUMERIC, 80, 1)
    held, truth = toy_tasks.labelled(*NUMERIC, 20, 2)
    valid = toy_tasks.write_table(tmp_path / "valid.csv", held, 100 * np.array(truth))
    options = ["--valid", valid, "--dropout", 0, "--final-lr", 1e-2, "--final-epochs", 2]
    result = train(*options, "--max-epochs", 6, task=NUMERIC, rows=(seqs, 100 * np.array(labels)))
    errors = pb.predict(pb.load(tmp_path / "run/model.pt"), held)[:, 0] - 100 * np.array(truth)
    assert result.ok().json["valid_loss"] == pytest.approx(np.mean(errors**2), rel=1e-3)
    result.warned("raised the validation loss", "--final-epochs 0")


def test_rows_of_zeros_and_ones_are_one_class_per_column(fit, cli, small_pickle, tmp_path):
    seqs, names = toy_tasks.labelled("multilabel", False, 120, 1)
    matrix = np.array([[letter in label for letter in "AKD"] for label in names], int)
    model = fit(seqs, matrix, "multilabel", max_epochs=4, dropout=0)
    assert model.task.classes == ("0", "1", "2")
    assert np.mean((pb.predict(model, seqs) > 0.5) == matrix) > 0.8
    with (tmp_path / "t.csv").open("w") as file:
        texts = [",".join(map(str, row)) for row in matrix]
        csv.writer(file).writerows([("seq", "label"), *zip(seqs, texts, strict=True)])
    expected = pb.evaluate(model, seqs, [np.flatnonzero(row) for row in matrix])
    assert pb.evaluate(model, tmp_path / "t.csv") == expected
    assert pb.evaluate(model, seqs, torch.tensor(matrix).float()) == expected
    with pytest.raises(pb.ProteinBertError, match="zeros and ones"):
        fit(seqs, matrix, "categorical")
    with pytest.raises(pb.ProteinBertError, match="nothing says which class"):
        pb.evaluate(fit(seqs, names, "multilabel"), (seqs, matrix))


def test_labels_given_as_values_stay_values(fit):
    seqs, labels = [protein(8, n) for n in range(48)], [n % 12 for n in range(48)]
    model = fit(seqs, [float(x) if n % 5 else x for n, x in enumerate(labels)], "categorical")
    assert model.task.classes == tuple(map(str, range(12)))
    truth = pb.predict(model, seqs).argmax(axis=1)
    for same in (truth.astype(np.float32), torch.tensor(truth), [f"{x}.0" for x in truth]):
        assert pb.evaluate(model, (seqs, same))["score"] == 1
    assert fit(seqs, labels, "categorical", raw_labels=True).task.classes[:3] == ("0", "1", "10")


def test_lists_of_classes_do_not_depend_on_the_models_separator(fit):
    seqs, names = toy_tasks.labelled("multilabel", False, 40, 1)
    model = fit(seqs, [label.replace(";", "|") for label in names], "multilabel")
    for labels in ([label.split(";") for label in names], names):
        counts = np.array(pb.evaluate(model, (seqs, labels))["confusion"]["counts"])
        assert counts[:, 2:].sum(axis=1).tolist() == [sum(c in x for x in names) for c in "ADK"]


@pytest.mark.draws
def test_too_few_positives_are_refused_or_explained(train, cli, tmp_path):
    seqs = [protein(8, n) for n in range(100)]
    # scikit-learn's split at random_state 0 holds out record 22 of 40.
    train(rows=(seqs[:40], [int(n == 22) for n in range(40)])).refused("nothing to learn")
    train(task=NUMERIC, rows=(seqs, [3.5] * 100)).refused("the label 3.5")
    result = train(rows=(seqs, [int(n < 3) for n in range(100)]))
    assert result.warned("validation score is undefined").json["valid"]["score"] is None
    table = toy_tasks.write_table(tmp_path / "same.csv", seqs, [0] * 100)
    cli("evaluate", table, "--weights", tmp_path / "run/model.pt", "--json").warned("do not vary")


def test_records_that_are_too_long_are_named(train):
    seqs, labels = toy_tasks.labelled("binary", False, 30, 1)
    train(rows=([protein(40), *seqs], ["no", *labels])).warned("too long", "row1")
