"""Parquet as an output, and as a table."""

import gzip
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proteinbert_pytorch as pb
import toy_tasks
from helpers import assert_equal_in_fp32, protein, write_fasta
from proteinbert_pytorch.embedding.embedder import Embedder
from proteinbert_pytorch.files import parquet
from proteinbert_pytorch.sequences import seen_ids
from proteinbert_pytorch.sequences.records import open_records

RECORDS = {f"=p/{n}é": protein(n % 50 + 1, n) for n in range(300)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(tmp_path / "in.fasta", RECORDS)


@pytest.fixture
def embed(cli, small_pickle):
    return lambda *options, source="in.fasta", output="out.parquet": cli(
        "embed", source, "--weights", small_pickle, "--output", output, *options
    )


@pytest.mark.parametrize("per_residue", [False, True])
def test_it_opens_in_pandas_polars_and_duckdb(
    embed, cli, small_model, small_weights, tmp_path, monkeypatch, per_residue
):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 2000)
    options = ["--per-residue"] * per_residue
    assert embed(*options).ok().json["written"] == 300
    expected = np.vstack(pb.embed(small_model, list(RECORDS.values()), per_residue=per_residue))
    tables = [
        pd.read_parquet("out.parquet")[["id", "embedding"]].values.tolist(),
        pl.read_parquet("out.parquet").select("id", "embedding").rows(),
        duckdb.sql("SELECT id, embedding FROM 'out.parquet'").fetchall(),
    ]
    for rows in tables:
        assert [name for name, _ in rows] == list(RECORDS)
        assert_equal_in_fp32(np.vstack([np.array(list(values)) for _, values in rows]), expected)
    about = json.loads(pq.read_schema("out.parquet").metadata[b"proteinbert"])
    assert (about["format"], about["format_version"]) == ("proteinbert-parquet", 1)
    assert (about["weights_sha256"], about["precision"]) == (small_weights.sha256, "fp32")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fasta", "out.parquet"]
    embed(*options, output="out.h5").ok()
    cli("compare", "out.h5", "out.parquet").ok()


def test_a_stopped_job_keeps_its_parts_and_takes_no_other_settings(
    embed, cli, tmp_path, monkeypatch
):
    run_batch, computed, stop_after = Embedder._run, [], 200

    def counting(embedder, batch):
        if len(computed) >= stop_after:
            raise KeyboardInterrupt
        computed.extend(batch.seqs)
        return run_batch(embedder, batch)

    monkeypatch.setattr(Embedder, "_run", counting)
    (tmp_path / "out.parquet").write_text("earlier")
    assert embed("--batch-tokens", 100).status == 130
    assert (tmp_path / "out.parquet").read_text() == "earlier"
    first, *_, last = sorted(tmp_path.glob("out.parquet.unfinished*/part-*"))
    n_kept = len(pd.read_parquet(first.parent)) - len(pd.read_parquet(last))
    last.write_bytes(last.read_bytes()[:-9])

    embed("--layer", "all").refused("--layer was last, not all", "--force")
    write_fasta(tmp_path / "renamed.fasta", {f"q{name}": seq for name, seq in RECORDS.items()})
    embed(source="renamed.fasta").refused("the ids")
    assert embed("--layer", "all", "--force").status == 130 and first.exists()
    computed, stop_after = [], 999
    embed().ok()
    assert 0 < n_kept and len(computed) == 300 - n_kept
    embed(output="whole.npz").ok()
    cli("compare", "whole.npz", "out.parquet").ok()
    assert not list(tmp_path.glob("*unfinished*"))


def test_a_folder_of_other_files_is_never_replaced(embed, tmp_path):
    (tmp_path / "out.parquet").mkdir()
    pd.DataFrame({"a": [1]}).to_parquet("out.parquet/part-0.parquet")
    embed().refused("a folder of other files")
    assert len(pd.read_parquet("out.parquet")) == 1


@pytest.mark.parametrize("most_held", [1, 10**6])
def test_repeated_ids_are_caught_in_memory_and_on_disk(embed, tmp_path, monkeypatch, most_held):
    monkeypatch.setattr(seen_ids, "_MOST_HELD", most_held)
    text = "".join(f">{n:04}\nMKV\n" for n in range(2500))
    (tmp_path / "copies.fasta").write_text(f"{text}>0003\nMKV\n>2400\nMKV\n>3\nMKV\n")
    report = embed("--skip-invalid", source="copies.fasta").ok().json
    assert [x["reason"] for x in report["skipped"]] == [
        "a copy of record 4",
        "a copy of record 2401",
    ]
    assert report["written"] == pd.read_parquet("out.parquet")["id"].nunique() == 2501
    (tmp_path / "clash.fasta").write_text(f"{text}>1200\nMKW\n")
    embed("--skip-invalid", source="clash.fasta").refused("1200: record 1201 and record 2501")


def test_a_table_reads_as_its_csv_does(tmp_path):
    frame = pd.DataFrame({"id": ["007", "NA", 'a "b", c'], "sequence": ["MKV", "acd", "MK\nVL"]})
    frame["other"] = [np.arange(3.0), None, np.arange(1.0)]
    frame.astype({"id": "category"}).to_parquet("t.parquet")
    (tmp_path / "t.gz").write_bytes(gzip.compress((tmp_path / "t.parquet").read_bytes()))
    (tmp_path / "parts.parquet").mkdir()
    (tmp_path / "parts.parquet" / "_SUCCESS").touch()
    for number, rows in (2, frame[:1]), (10, frame[1:]):
        rows.to_parquet(f"parts.parquet/part-{number}.parquet")
    for source in ("t.parquet", "t.gz", "parts.parquet"):
        with open_records(source) as records:
            assert records.ids == ["007", "NA", 'a "b", c']
            assert list(records.sequences()) == ["MKV", "ACD", "MKVL"]


@pytest.mark.parametrize("task", [("numeric", False), ("categorical", True), ("multilabel", False)])
def test_labels_may_be_numbers_or_lists(cli, train, tmp_path, task):
    seqs, labels = toy_tasks.labelled(*task, 40, 1)
    expected = train("--recipe", "probe-first", task=task, rows=(seqs, labels)).ok().json
    if task[0] != "numeric":
        labels = [x.split(";") if isinstance(x, str) and not task[1] else list(x) for x in labels]
    pd.DataFrame({"seq": seqs, "label": labels}).to_parquet("t.parquet")
    options = "--recipe", "probe-first", "--train", "t.parquet"
    found = train(*options, task=task, output="from parquet").ok().json
    assert found["weights_sha256"] == expected["weights_sha256"]


def test_bad_tables_are_refused_by_name(embed, tmp_path):
    pd.DataFrame({"id": ["a", None, "c"], "seq": ["MKV", None, None]}).to_parquet("gaps.parquet")
    embed(source="gaps.parquet").refused("(c): no residues")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "gaps.parquet").read_bytes()[:-20])
    embed(source="cut.parquet").refused("cut off")
    pq.write_table(pa.table({"seq": ["A" * (70 << 20)]}), "huge.parquet", compression="zstd")
    embed(source="huge.parquet").refused("A cell's limit")
