import math
import sys

import h5py
import numpy as np
import pytest

from helpers import ROOT, protein, run, write_fasta

ONES = np.ones((2, 50))


@pytest.fixture
def compare(cli, tmp_path):
    def call(reference, candidate, *options):
        paths = tmp_path / "reference", tmp_path / "candidate"
        for path, contents in zip(paths, (reference, candidate), strict=True):
            with path.open("wb") as file:
                file.write(contents.encode()) if isinstance(contents, str) else np.savez(
                    file, **contents
                )
        result = cli("compare", *paths, "--json", *options)
        assert result.status == (0 if result.json["passed"] else 1)
        return result.json

    return call


@pytest.fixture
def made(cli, small_pickle, tmp_path):
    def call(command, name, *options, seqs=("MKVLA", "GGS")):
        fasta = write_fasta(tmp_path / "in.fasta", {f"p{i}": seq for i, seq in enumerate(seqs)})
        cli(command, fasta, "--weights", small_pickle, "--output", tmp_path / name, *options).ok()
        return tmp_path / name

    return call


def test_the_measures_by_hand(compare):
    (row,) = compare({"a": [[3.0, 0], [0, 4]]}, {"a": [[3.0, 0], [1, 4]]})["arrays"]
    assert (row["largest_error"], row["where"], row["share_outside"]) == (1, [1, 0], 0.25)
    assert [row["relative_l2"], row["mse"]] == pytest.approx([1 / 5, 1 / 4])
    assert row["cosine"] == pytest.approx(25 / (5 * math.sqrt(26)))


@pytest.mark.parametrize(
    ("reference", "candidate", "problem"),
    [
        ({"a": ONES, "b": ONES}, {"a": ONES}, "missing from the candidate"),
        ({"a": ONES}, {"a": ONES, "b": ONES}, "missing from the reference"),
        ({"a": ONES}, {"b": ONES}, "in common"),
        ({}, {}, "in common"),
        ({"a": np.ones(0)}, {"a": np.ones(0)}, "in common"),
        ({"tokens": [1, 2]}, {"tokens": [1, 2]}, "in common"),
        ({"a": ONES * np.nan}, {"a": ONES * np.nan}, "NaN"),
        ({"a": ONES}, {"a": ONES * np.inf}, "candidate holds NaN or infinity"),
        ({"a": ONES}, {"a": ONES[:1]}, "shapes differ"),
        ({"a": ONES}, {"a": ONES + 1e-4}, "outside"),  # by relative L2 alone
        (
            {"a": np.ones(10**4)},
            {"a": np.append(np.ones(9999), 1.001)},
            "outside",
        ),  # by one element
        ({"a": [10**6]}, {"a": [10**6 + 1]}, "values differ"),
        ({"a": ONES, "n": ["x"]}, {"a": ONES, "n": ["y"]}, "x and y"),
        ({"a": ONES, "seq_len": [512]}, {"a": ONES, "seq_len": [72]}, "512 and 72"),
    ],
)
def test_never_a_pass(compare, reference, candidate, problem):
    report = compare(reference, candidate)
    assert not report["passed"] and problem in report["problem"]


def test_tolerances_and_only(compare):
    files = (
        {"a": ONES, "b": ONES, "zero": 0 * ONES},
        {"a": ONES, "b": ONES * 1.02, "zero": 0 * ONES},
    )
    assert compare(*files, "--precision", "fp16")["first_divergence"] == "b"
    for options in (["--precision", "bf16"], ["--tolerance", "0.03"], ["--only", "[az]*"]):
        assert compare(*files, *options)["passed"]


def test_another_programs_hdf5_against_npz(cli, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/a"], file["names"] = ONES, ["é", "b"]
    np.savez(tmp_path / "b.npz", **{"group/a": ONES + 1e-6, "names": ["é", "b"]})
    assert "PASS" in cli("compare", tmp_path / "a.h5", tmp_path / "b.npz").ok().out


def layers_in_hdf5(path, factor, track_order):
    """The error starts at block/wide, which is last by name."""
    with h5py.File(path, "w", track_order=track_order) as file:
        file["stem"] = ONES
        block = file.create_group("block", track_order=track_order)
        block["wide"], block["dense"], file["answer"] = [ONES * factor] * 3
    return path


@pytest.mark.parametrize("stored", [(True, True), (True, False), (False, True)])
def test_hdf5_layers_are_taken_in_their_order_of_creation(cli, tmp_path, stored):
    files = [layers_in_hdf5(tmp_path / f"{n}.h5", n + 1, stored[n]) for n in (0, 1)]
    report = cli("compare", *files, "--json").json
    assert (report["first_divergence"], report["warnings"]) == ("block/wide", [])


def test_no_layer_is_blamed_where_hdf5_stores_no_order(cli, tmp_path):
    files = [layers_in_hdf5(tmp_path / f"{n}.h5", n + 1, False) for n in (0, 1)]
    result = cli("compare", *files, "--json")
    assert (result.status, result.json["first_divergence"]) == (1, None)
    assert "order of the arrays is unknown" in result.json["verdict"]
    assert "track_order=True" in result.json["warnings"][0]


@pytest.mark.parametrize("options", [[], ["--per-residue"]])
def test_embeddings_in_either_container(cli, made, options):
    cli("compare", made("embed", "a.h5", *options), made("embed", "b.npz", *options)).ok()


@pytest.mark.parametrize("command", ["embed", "trace", "attention"])
def test_different_inputs_or_seq_len_are_named_first(cli, made, command):
    reference = made(command, "a.npz")
    report = cli("compare", reference, made(command, "b.npz", "--seq-len", 64), "--json").json
    assert (report["passed"], report["first_divergence"]) == (False, "seq_len")
    report = cli("compare", reference, made(command, "b.npz", seqs=["MKVLA", "GGT"]), "--json").json
    assert (report["passed"], report["stage"]) == (False, "inputs")


def test_recorded_precision_sets_the_tolerance_and_is_stated(cli, made):
    files = made("trace", "a.npz"), made("trace", "b.npz", "--precision", "bf16")
    assert "PASS: equal in bf16" in cli("compare", *files).ok().out
    assert cli("compare", *files, "--precision", "fp32").status == 1


def test_a_trace_keeps_each_records_own_seq_len(made):
    both = np.load(made("trace", "a.npz", seqs=["MKVLA", protein(600)]))
    alone = np.load(made("trace", "b.npz", seqs=["MKVLA"]))
    assert both["seq_len"].tolist() == [512, 1024]
    np.testing.assert_array_equal(both["output-seq"][0, :512], alone["output-seq"][0])
    assert not both["output-seq"][0, 512:].any()


def test_a_trace_past_the_limit_is_refused_before_it_runs(cli, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{i}": "MKV" for i in range(300)})
    cli("trace", fasta, "--weights", "seeded", "--output", tmp_path / "t.npz").refused("limit is 2")


def test_unusable_files(cli, made, tmp_path):
    whole, cut, text = made("trace", "a.npz"), tmp_path / "cut.npz", tmp_path / "log"
    cut.write_bytes(whole.read_bytes()[:999])
    text.write_text("loss 1.0")
    np.savez(tmp_path / "objects.npz", a=np.array([{}]))
    np.savez(tmp_path / "newer.npz", **{**np.load(whole), "format_version": 2})
    cli("compare", whole, cut).refused("cut off")
    cli("compare", whole, text).refused("is not npz, HDF5 or Parquet")
    cli("compare", whole, whole).refused("are one file")
    cli("compare", whole, tmp_path / "objects.npz").refused("not of plain arrays")
    cli("compare", whole, tmp_path / "newer.npz").refused("format version 2")


@pytest.mark.parametrize(
    ("reference", "candidate", "passed"),
    [
        ("loss 0.50000, n=3.\n", "\ufeffloss   0.50010, n=3.\r\n\r\n", True),
        ("mean -0.000 [1.5e-07]", "mean  0.001 [ 2e-7]", True),
        ("loss 0.50000", "loss 0.50100", False),
        ("loss 0.5", "loss 0.6", False),
        ("n 100000", "n 100001", False),
        ("loss nan", "loss nan", False),
        ("sha 1e500a 1.0", "sha 1e500b 1.0", False),
        ("block1 0.5", "block2 0.5", False),
        ("a 1.0\nb 2.0", "a 1.0", False),
        ("done", "done", False),
        ("", "", False),
    ],
)
def test_logs(compare, reference, candidate, passed):
    assert compare(reference, candidate)["passed"] == passed


def test_a_verdict_prints_on_an_ascii_terminal(tmp_path):
    (tmp_path / "a.log").write_text("均值 1.5", "utf-8")
    (tmp_path / "b.log").write_text("mean 1.5", "utf-8")
    command = [sys.executable, ROOT / "scripts" / "tools" / "compare_embeddings.py"]
    result = run(*command, "a.log", "b.log", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert (result.status, result.err) == (1, "")
    assert r"\u5747\u503c" in result.out


def test_it_needs_only_numpy_even_for_the_diagnosis(made, small_pickle, tmp_path):
    trace = dict(np.load(made("trace", "a.npz")))
    trace["output-seq"] *= 2
    np.savez(tmp_path / "b.npz", **trace)
    (tmp_path / "path").mkdir()
    for folder in next(iter(np.__path__)), f"{next(iter(np.__path__))}.libs":
        (tmp_path / "path" / folder.rpartition("/")[2]).symlink_to(folder)
    script = ROOT / "scripts" / "tools" / "compare_embeddings.py"
    command = [sys.executable, "-S", script, "a.npz", "b.npz", "--weights", small_pickle, "--json"]
    result = run(*command, cwd=tmp_path, env={"PYTHONPATH": "path"})
    assert [found["layer"] for found in result.json["findings"]] == ["output-seq"], result.err
