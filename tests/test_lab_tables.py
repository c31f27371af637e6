"""Tables as labs and databases keep them."""

import csv
import random

import numpy as np
import pandas as pd
import pytest

import proteinbert_pytorch as pb
from helpers import protein, write_fasta

WILD_TYPE, FIRST = protein(24, 5), 101
DRAW = random.Random(0)
SINGLES = [(at, to) for at in range(24) for to in "AKD" if to != WILD_TYPE[at]]
DRAW.shuffle(SINGLES)
NAMES = [f"{WILD_TYPE[at]}{at + FIRST}{to}" for at, to in SINGLES]
SEQS = [WILD_TYPE[:at] + to + WILD_TYPE[at + 1 :] for at, to in SINGLES]
SCORES = [1e7 + 1e6 * "DAK".index(to) + DRAW.gauss(0, 1e5) for _, to in SINGLES]


@pytest.fixture
def fit(cli, small_pickle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(tmp_path / "wt.fasta", {"wt": WILD_TYPE})

    def call(*options, task="numeric", **columns):
        if columns:
            pd.DataFrame(columns).to_csv("t.csv", index=False)
            options = "--train", "t.csv", *options
        chosen = "--recipe", "probe", "--seq-len", 32, "--weights", small_pickle, "--force"
        return cli("finetune", *chosen, "--task", task, "--output", "run", *options)

    return call


NUMBERED = "--wild-type", "wt.fasta", "--first-position", FIRST
MODEL = "--weights", "run/model.pt"


def test_variants_and_every_databases_names_give_the_model_of_the_plain_table(fit):
    expected = fit(seq=SEQS, label=SCORES).ok().json["weights_sha256"]
    bins = [int(score > 1.1e7) for score in SCORES]
    hgvs = [f"p.{name}" for name in NAMES]
    for result in (
        fit(mutant=NAMES, mutated_sequence=SEQS, DMS_score=SCORES, DMS_score_bin=bins),
        fit(*NUMBERED, accession=range(len(NAMES)), hgvs_nt="NA", hgvs_pro=hgvs, score=SCORES),
        fit(*NUMBERED, sequence=WILD_TYPE, mutant=NAMES, target=SCORES),
        fit(*NUMBERED, "--seq-column", "change", change=NAMES, y=SCORES),
    ):
        assert result.ok().json["weights_sha256"] == expected
    assert np.corrcoef(pb.predict(pb.load("run/model.pt"), SEQS)[:, 0], SCORES)[0, 1] > 0.8
    binary = fit(mutated_sequence=SEQS, DMS_score=SCORES, DMS_score_bin=bins, task="binary")
    assert binary.ok().json["table"]["label_column"] == "DMS_score_bin"


def test_variants_without_what_they_need(fit):
    fit(mutant=NAMES, score=SCORES).refused("holds variants", "--wild-type")
    fit("--wild-type", "wt.fasta", mutant=NAMES, score=SCORES).refused("--first-position 101")
    fit(sequence=WILD_TYPE, mutant=NAMES, score=SCORES).refused("same sequence", "--wild-type")
    fit(*NUMBERED, sequence=SEQS[::-1], mutant=NAMES, score=SCORES).warned("is not the wild type")
    stop = {"mutant": [*NAMES, f"{WILD_TYPE[0]}{FIRST}*"], "score": [*SCORES, 0]}
    fit(*NUMBERED, **stop).refused("a stop", "--skip-invalid")
    assert len(fit(*NUMBERED, "--skip-invalid", **stop).ok().json["skipped"]) == 1


def test_a_model_remembers_its_table_and_returns_the_users_columns(fit, cli, tmp_path):
    columns = "--seq-column", "change", "--label-column", "Tm", "--id-column", "well"
    fit(*NUMBERED, *columns, well=range(len(NAMES)), change=NAMES, Tm=SCORES, y=0).ok()
    model = pb.load("run/model.pt")
    expected = pb.predict(model, SEQS)[:, 0]
    np.testing.assert_array_equal(pb.predict(model, pd.read_csv("t.csv"))[:, 0], expected)
    score = pb.evaluate(model, SEQS, SCORES)["score"]
    assert cli("evaluate", "t.csv", *MODEL, "--json").ok().json["score"] == score
    assert pb.evaluate(model, pd.read_csv("t.csv"))["score"] == score

    rows = [["change", "prediction", "note"], [NAMES[0], "-1.5e-3", "a, b"], ["K1*", "", "=1+1"]]
    with (tmp_path / "new.csv").open("w") as file:
        csv.writer(file).writerows([*rows, [NAMES[1], "007", ""]])
    cli("predict", "new.csv", *MODEL, "--keep-columns", "--skip-invalid", "--output", "p.csv").ok()
    header, first, skipped, last = csv.reader((tmp_path / "p.csv").open())
    assert header == [*rows[0], "proteinbert_prediction", "proteinbert_seq_len"]
    assert (first[:3], skipped, last[1]) == (rows[1], ["K1*", "", "'=1+1", "", ""], "007")
    assert [float(first[3]), float(last[3])] == pytest.approx(expected[:2], rel=1e-5)
    cli("predict", "wt.fasta", *MODEL, "--keep-columns", "--output", "p.csv").refused("a table")
    cli("scan", "wt.fasta", *MODEL, "--variants", NAMES[0], "--output", "s.csv").ok()
    assert pd.read_csv("s.csv")["prediction"].item() == pytest.approx(expected[0], rel=1e-5)


def test_rows_marked_test_are_never_trained_on(fit, cli):
    n = len(SEQS)
    marks = {"set": ["test"] * 20 + ["train"] * (n - 20), "validation": [""] * (n - 8) + [True] * 8}
    report = fit(sequence=SEQS, target=SCORES, **marks).ok().json
    assert [report[f"{name}_records"] for name in ("train", "valid", "test")] == [n - 28, 8, 20]
    scored = cli("evaluate", "t.csv", *MODEL, "--json").warned("only the 20 rows marked test").json
    assert (scored["score"], len(scored["skipped"])) == (report["test"]["score"], n - 20)
    assert scored["baselines"] == report["test"]["baselines"]

    spoilt = [0] * 20 + SCORES[20:]
    assert (
        fit(sequence=SEQS, target=spoilt, **marks).ok().json["weights_sha256"]
        == report["weights_sha256"]
    )
    assert (
        fit("--split-column", "none", sequence=SEQS, target=SCORES, **marks).json["test_records"]
        == 0
    )
    fit("--split-column", "part", seq=SEQS, y=SCORES, part=marks["set"]).ok()
    fit(seq=SEQS, y=SCORES, split=["tset", *marks["set"][1:]]).refused("'tset'", "data row 1,")
    fit(seq=SEQS, y=SCORES, set="plate 1").warned("ignored")


def test_labels_in_headers_and_one_file_per_class(fit, cli, tmp_path):
    seqs = {
        name: [protein(12, n) + rich * 8 for n in range(20)]
        for name, rich in (("neg", "D"), ("pos", "K"))
    }
    for name, listed in seqs.items():
        write_fasta(tmp_path / f"{name}.fasta", dict(enumerate(listed)))
    pairs = [(name, seq) for name, listed in seqs.items() for seq in listed]
    write_fasta(
        tmp_path / "all.fasta", {f"p{n} TARGET={x} SET=train": s for n, (x, s) in enumerate(pairs)}
    )
    by_file = fit("--train", "neg.fasta", "pos.fasta", task="binary").ok().json
    assert by_file["task"]["classes"] == ["neg", "pos"]
    assert cli("evaluate", "pos.fasta", "neg.fasta", *MODEL, "--json").ok().json["score"] == 1
    again = cli("finetune", "--config", "run/settings.yaml", "--output", "again").ok().json
    by_header = fit("--train", "all.fasta", "--split-column", "none", task="binary").ok().json
    assert by_file["weights_sha256"] == again["weights_sha256"] == by_header["weights_sha256"]
    fit("--train", "pos.fasta", task="binary").refused("two FASTA files or more")


def test_the_wild_type_is_never_scored_in_place_of_its_variants(fit, cli, tmp_path):
    beside = pd.DataFrame({"variant": NAMES[:3], "sequence": WILD_TYPE})
    beside.to_csv("new.csv", index=False)
    fit(seq=SEQS, y=SCORES).ok()
    cli("predict", "new.csv", *MODEL, "--output", "p.csv").warned("one and the same sequence")
    fit(*NUMBERED, mutant=NAMES, y=SCORES).ok()
    model = pb.load("run/model.pt")
    expected = pb.predict(model, [WILD_TYPE, *SEQS[:3]])[:, 0]
    assert pb.predict(model, beside)[:, 0] == pytest.approx(expected[1:], rel=1e-5)
    assert pb.predict(model, ["WT"]).item() == pytest.approx(expected[0], rel=1e-5)
    (tmp_path / "list.txt").write_text("\n".join(["WT", *NAMES[:3]]))
    cli("predict", "list.txt", *MODEL, "--output", "p.csv").ok()
    assert pd.read_csv("p.csv")["prediction"].tolist() == pytest.approx(expected, rel=1e-5)


def test_evaluate_knows_the_split_column_and_what_was_trained_on(fit, cli):
    marks = ["test"] * 20 + ["train"] * (len(SEQS) - 20)
    report = fit("--split-column", "part", seq=SEQS, y=SCORES, part=marks).ok().json
    scored = cli("evaluate", "t.csv", *MODEL, "--json").ok().json
    assert scored["score"] == report["test"]["score"] and "also in train" not in str(scored)
    fit("--split-column", "none", seq=SEQS, y=SCORES, set=marks).ok()
    cli("evaluate", "t.csv", *MODEL, "--json").warned(f"{len(SEQS)} of the {len(SEQS)} scored")


def test_a_choice_between_label_columns_is_a_doubt(fit):
    fit(seq=SEQS, score=SCORES, label=range(len(SEQS))).warned("from 'label', not 'score'")
