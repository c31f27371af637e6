import csv
from dataclasses import replace

import numpy as np
import pytest

from helpers import SMALL, assert_equal_in_fp32, protein, write_fasta
from proteinbert_pytorch.spec.head import new_head
from proteinbert_pytorch.spec.tasks import Task
from proteinbert_pytorch.weights.pt_file import write_checkpoint

WILD_TYPE = "MKVLAGW"
NUMERIC, BINARY = Task("numeric"), Task("binary", False, ("no", "yes"))
CATEGORICAL = Task("categorical", False, ("a", "b", "c"))


@pytest.fixture
def run(cli, small_weights, tmp_path):
    def call(command, task, records, *options):
        model, output = tmp_path / "model.pt", tmp_path / f"{command}.csv"
        write_checkpoint(replace(small_weights, head=new_head(SMALL, task, 64, 0)), model)
        fasta = write_fasta(tmp_path / "in.fasta", records)
        result = cli(command, fasta, "--weights", model, "--output", output, *options)
        return result if result.status else list(csv.DictReader(output.open()))

    return call


def column(rows, name):
    return np.array([row[name] for row in rows], float)


@pytest.mark.parametrize(
    ("task", "options", "watched"),
    [
        (NUMERIC, [], "prediction"),
        (BINARY, [], "probability_yes"),
        (CATEGORICAL, ["--class", "b"], "probability_b"),
    ],
)
def test_rows_equal_predict_on_the_mutated_sequences(run, task, options, watched, tmp_path):
    mutants = {
        f"{old}{at + 1}{new}": WILD_TYPE[:at] + new + WILD_TYPE[at + 1 :]
        for at, old in enumerate(WILD_TYPE)
        for new in "ACDEFGHIKLMNPQRSTVWY".replace(old, "")
    }
    picture = tmp_path / "scan.png"
    rows = run("scan", task, {"$\\frac$": WILD_TYPE}, *options, "--plot", picture)
    wild_type, *predicted = run("predict", task, {"wild": WILD_TYPE} | mutants)
    assert [row["variant"] for row in rows] == list(mutants)
    assert {row["effect_on"] for row in rows} == {watched}
    assert_equal_in_fp32(column(rows, watched), column(predicted, watched))
    effects = column(predicted, watched) - float(wild_type[watched])
    assert np.abs(effects).max() > 1e-3
    np.testing.assert_allclose(column(rows, "effect"), effects, atol=2e-6)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_listed_variants(run, tmp_path):
    expected = column(run("predict", NUMERIC, {"a": "AKVLAGW", "b": "MPVLAGC"}), "prediction")
    (tmp_path / "list.csv").write_text("\ufeffVariant\r\nm1a\r\n\r\nK2P:W7C\r\n")
    (tmp_path / "bare.txt").write_text("M1A\nK2P:W7C\n")
    (tmp_path / "table.csv").write_text("My screen\nscore;mutant\n0,5;M1A\n1,5;K2P:W7C\n")
    files = [[tmp_path / name] for name in ("list.csv", "bare.txt", "table.csv")]
    for listed in (["M1A", "K2P:W7C"], *files):
        rows = run("scan", NUMERIC, {"p": WILD_TYPE}, "--variants", *listed)
        assert [row["variant"] for row in rows] == ["M1A", "K2P:W7C"]
        assert_equal_in_fp32(column(rows, "prediction"), expected)


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("A1G", "position 1 is M, not A"),
        ("M0A", "from 1 to 7"),
        ("W8A", "from 1 to 7"),
        ("M1A:M1C", "one position twice"),
        ("M1*", "such as A24G"),
    ],
)
def test_a_wrong_variant_is_refused(run, variant, message, tmp_path):
    run("scan", NUMERIC, {"p": WILD_TYPE}, "--variants", "K2P", variant).refused(message)
    assert not (tmp_path / "scan.csv").exists()


def test_what_cannot_be_scanned(run):
    run("scan", Task("numeric", True), {"p": WILD_TYPE}).refused("per-protein")
    run("scan", NUMERIC, {"p": protein(5001)}).refused("at most 5000")
    run("scan", CATEGORICAL, {"p": WILD_TYPE}, "--class", "z").refused("a, b, c")
