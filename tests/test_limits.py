"""Input past a stated limit is refused before it can fill the memory."""

import gzip
import resource
import sys
import zipfile

import numpy as np
import openpyxl
import pytest

import proteinbert_pytorch as pb
from helpers import protein, run, write_fasta

BLOCK = 1 << 20


def refused_under_a_cap(path, *options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    command = sys.executable, "-m", "proteinbert_pytorch", "embed", path, "--weights", "seeded"
    return run(*command, "--output", path.with_name("o.npz"), *options, preexec_fn=cap).refused


@pytest.mark.parametrize(
    ("start", "repeated", "options", "message"),
    [
        (">a\n", "A", [], "line 2 is past the limit"),
        (">a\n", "A" * 63 + "\n", [], "'a' is past the limit"),
        ('id,seq\na,"', "A" * 63 + "\n", [], "a cell is past the limit"),
        ('id,seq\na,"', 'A\n","', [], "the row is past the limit"),
        ("seq", "," * 99_999 + "\n", [], "20000 columns"),
        ("", ">a\n" + "A" * 200_000 + "\n", [], "where checking stopped"),
        ("# STOCKHOLM 1.0\na ", "A", ["--format", "stockholm"], "limit of 32 MiB"),
    ],
    ids=["line", "record", "cell", "row", "columns", "records", "biopython"],
)
def test_a_small_file_that_unpacks_to_gigabytes(tmp_path, start, repeated, options, message):
    block = gzip.compress((repeated * (BLOCK // len(repeated))).encode())
    (tmp_path / "in.gz").write_bytes(gzip.compress(start.encode()) + block * 2000)
    refused_under_a_cap(tmp_path / "in.gz", *options)(message)


@pytest.mark.parametrize(("megabytes", "message"), [(100, "a cell is"), (260, "256 MiB unpacked")])
def test_a_workbook_with_one_huge_cell(tmp_path, megabytes, message):
    book = openpyxl.Workbook()
    book.active.append(["seq", "HUGE"])
    book.save(tmp_path / "small.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "small.xlsx") as small,
        zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as huge,
    ):
        for name in small.namelist():
            before, found, after = small.read(name).partition(b"HUGE")
            with huge.open(name, "w") as part:
                part.writelines([before, *[b"A" * BLOCK] * (megabytes if found else 0), after])
    refused_under_a_cap(tmp_path / "in.xlsx")(message)


def test_an_empty_cell_in_the_last_column_is_not_carried_along(tmp_path):
    from proteinbert_pytorch.sequences.readers import read_lines
    from proteinbert_pytorch.sequences.tables import Columns

    book = openpyxl.Workbook()
    for row, text in enumerate(["seq", "MKV"], start=1):
        book.active.cell(row, 1, text)
        book.active.cell(row, 16_384).number_format = "0.00"
    book.save(tmp_path / "in.xlsx")
    assert list(read_lines(tmp_path / "in.xlsx", Columns())) == ["seq\r\n", "MKV\r\n"]


def test_one_long_id_neither_swells_the_file_nor_passes_the_limit(cli, small_pickle, tmp_path):
    def embed(long_id):
        fasta = write_fasta(tmp_path / "in.fasta", dict.fromkeys([long_id, *range(1500)], "MKV"))
        return cli("embed", fasta, "--weights", small_pickle, "--output", tmp_path / "o.npz")

    embed("x" * 1001).refused("record 1", "the limit is 1000")
    embed("x" * 1000).ok()
    assert np.load(tmp_path / "o.npz")["ids"].tolist() == ["x" * 1000, *map(str, range(1500))]
    assert (tmp_path / "o.npz").stat().st_size < 2 * 1501 * 24 * 4


def test_a_report_on_many_classes_follows_the_records(train, tmp_path):
    seqs, labels = [protein(8, n) for n in range(10_001)], [f"c{n}" for n in range(10_001)]
    categorical = {"task": ("categorical", False), "rows": (seqs, labels)}
    train("--max-records", 8, **categorical).refused("10001 classes", "the limit is 10000")
    categorical["rows"] = seqs[:1000], labels[:1000]
    train("--max-records", 30, **categorical).warned("1000 classes for 1000 labels")
    assert (tmp_path / "run" / "metrics.json").stat().st_size < 50_000
    model = pb.load(tmp_path / "run" / "model.pt")
    said = [model.task.classes[index] for index in pb.predict(model, seqs[:3]).argmax(axis=1)]
    pairs = pb.evaluate(model, seqs[:3], labels[:3])["confusion"]["pairs"]
    assert pairs == [[f"c{n}", said[n], 1] for n in range(3)]
