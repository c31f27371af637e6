"""Metrics, intervals and baselines, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

import proteinbert_pytorch as pb
import toy_tasks
from helpers import protein
from proteinbert_pytorch.datasets import bootstrap
from proteinbert_pytorch.datasets.encodings import kmer_counts, one_hot
from proteinbert_pytorch.datasets.metrics import paper_metrics
from proteinbert_pytorch.finetune import finetune
from proteinbert_pytorch.spec.tasks import Task

RANDOM = np.random.RandomState(0)
CLASSES, SCORES = RANDOM.randint(3, size=80), RANDOM.dirichlet([1, 1, 1], 80).round(1)
BINARY, NUMERIC = Task("binary", False, ("0", "1")), Task("numeric")
THREE = Task("categorical", False, ("a", "b", "c"))
TAGS = Task("multilabel", False, ("a", "b", "c"))


def test_the_metrics_of_papers():
    truth, found = (CLASSES == 1).astype(float), SCORES[:, 1]
    binary = paper_metrics(BINARY, truth, found[:, None], 0.3)
    assert [binary[name] for name in ("auprc", "mcc", "f1")] == pytest.approx(
        [
            metrics.average_precision_score(truth, found),
            metrics.matthews_corrcoef(truth, found >= 0.3),
            metrics.f1_score(truth, found >= 0.3),
        ]
    )
    several, chosen = paper_metrics(THREE, CLASSES, SCORES), SCORES.argmax(axis=1)
    assert several["mcc"] == pytest.approx(metrics.matthews_corrcoef(CLASSES, chosen))
    assert several["f1"] == pytest.approx(metrics.f1_score(CLASSES, chosen, average="macro"))
    assert several["per_class"]["b"]["auprc"] == binary["auprc"]
    tags = paper_metrics(TAGS, np.eye(3)[CLASSES], SCORES)
    assert tags["f1"] == pytest.approx(
        metrics.f1_score(np.eye(3)[CLASSES], SCORES >= 0.5, average="macro")
    )
    assert paper_metrics(NUMERIC, truth, found[:, None]) == pytest.approx(
        {
            "pearson": pearsonr(truth, found)[0],
            "r2": metrics.r2_score(truth, found),
            "rmse": metrics.mean_squared_error(truth, found) ** 0.5,
        }
    )


@pytest.mark.parametrize(
    ("task", "truth", "found", "measure"),
    [
        (BINARY, (CLASSES == 1) * 1.0, SCORES[:, :1], metrics.roc_auc_score),
        (TAGS, np.eye(3)[CLASSES], SCORES, metrics.roc_auc_score),
        (NUMERIC, CLASSES * 1.0, SCORES[:, :1], lambda x, y: spearmanr(x, y)[0]),
        (THREE, CLASSES, SCORES, lambda x, y: metrics.accuracy_score(x, y.argmax(axis=1))),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_resample_by_counts_scores_as_the_repeated_rows_do(task, truth, found, measure):
    resampled = bootstrap.resampled_scores(task, truth, found, [2] * 40)
    for counts, score in zip(next(bootstrap._counts([2] * 40, 1000))[:5], resampled, strict=False):
        rows = np.repeat(np.arange(80), counts.astype(int))
        assert len(rows) == 80 and score == pytest.approx(measure(truth[rows], found[rows]))


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    found = np.eye(3)[np.arange(400) % 2]
    scores = bootstrap.resampled_scores(THREE, np.zeros(400, int), found, [1] * 400)
    assert bootstrap.interval(scores) == pytest.approx([0.5 - 0.049, 0.5 + 0.049], abs=0.008)


def test_the_baselines_encodings():
    seqs, labels = ["AKD", "AKG", "CKD", "AWG", "AKD"], [0, 1, 3, 2, 0.5]
    plain = OneHotEncoder(sparse_output=False).fit_transform(list(map(list, seqs)))
    found, expected = (
        Ridge().fit(x, labels).predict(x) for x in (one_hot(seqs, "AKD").toarray(), plain)
    )
    np.testing.assert_allclose(found, expected)
    assert sorted(kmer_counts(["AAAK"]).data) == [1, 1, 1, 1, 2, 3]  # K, AK, AAA, AAK, AA, A


@pytest.mark.draws
def test_shuffled_labels_draw_the_warning_and_real_ones_beat_the_constant(train, tmp_path):
    seqs, labels = toy_tasks.labelled("binary", False, 260, 1)
    for shuffle in (False, True):
        labels = list(np.random.RandomState(1).permutation(labels)) if shuffle else labels
        test = toy_tasks.write_table(tmp_path / "test.csv", seqs[:100], labels[:100])
        report = train("--test", test, "--force", rows=(seqs[100:], labels[100:])).ok().json
        low, high = report["test"]["interval"]
        assert low <= report["test"]["score"] <= high and "confusion" in report["test"]
        assert ("the commonest class gets 0.500" in str(report["warnings"])) == shuffle
        assert (report["test"]["baselines"]["k-mer ridge"]["score"] > 0.9) != shuffle
    assert (tmp_path / "run" / "scores.png").read_bytes().startswith(b"\x89PNG")


def test_an_additive_landscape_is_won_by_one_hot_ridge_and_overlap_is_named(small_pickle, tmp_path):
    random, wild_type = np.random.RandomState(0), protein(30)
    changed = random.random_sample((300, 30)) < 0.1
    seqs = ["".join(np.where(row, "W", list(wild_type))) for row in changed]
    labels = changed @ random.normal(size=30)
    options = {"task": "numeric", "weights": small_pickle, "recipe": "probe", "seq_len": 32}
    report = finetune(
        (seqs[:200], labels[:200]), test=(seqs[199:], labels[199:]), output=tmp_path, **options
    )
    assert report["test"]["baselines"]["one-hot ridge"]["score"] > 0.99
    assert "one-hot ridge gets" in report["warnings"][-1]
    assert any(
        "test sequences are also in train" in x and "item 0" in x for x in report["warnings"]
    )


def test_a_threshold_is_suggested_from_validation_and_sets_the_cut(
    cli, small_pickle, numeric_model, tmp_path
):
    def rare(seed):
        seqs, shares = toy_tasks.labelled("numeric", False, 200, seed)
        noise = np.random.RandomState(seed).normal(0, 0.15, 200)
        return toy_tasks.write_table(tmp_path / f"{seed}.csv", seqs, (shares + noise > 0.55) * 1)

    options = {"task": "binary", "weights": small_pickle, "recipe": "probe", "seq_len": 32}
    report = finetune(rare(1), valid=rare(2), test=rare(3), output=tmp_path / "run", **options)
    cut, model = report["suggested_threshold"], ("--weights", report["model"])
    valid = pd.read_csv(tmp_path / "2.csv")
    found = pb.predict(pb.load(report["model"]), valid)[:, 0]
    best = max(metrics.f1_score(valid["label"], found >= value) for value in found)
    given = tmp_path / "2.csv", *model, "--threshold", cut - 1e-4
    assert cli("evaluate", *given, "--json").ok().json["metrics"]["f1"] == pytest.approx(best)
    cli("predict", *given, "--output", tmp_path / "p.csv").ok()
    assert pd.read_csv(tmp_path / "p.csv")["prediction"].tolist() == (found >= cut - 1e-4).tolist()
    cli("evaluate", *given, "--weights", numeric_model).refused("--threshold applies")
