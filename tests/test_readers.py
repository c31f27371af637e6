import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.sequences.entries import ReadOptions
from proteinbert_pytorch.sequences.records import open_records

CLEAN = {"a": "MKVLA", "b": "GGSW"}


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def zipped(name, text):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr(name, text)
    return saved.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def call(contents, **options):
        path = tmp_path_factory.mktemp("input") / "input.dat"  # the name tells nothing
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        with open_records(path, **options) as records:
            call.records = records
            return dict(zip(records.ids, records.sequences(), strict=True))

    return call


@pytest.mark.parametrize(
    "contents",
    [
        ">a first protein\nMKV\nLA\n>b\nGGSW",
        "\ufeff>a\r\nmkvla\r\n\r\n\ufeff> b\r\nGgSw*\r\n",
        ">a\rMKVLA\r>b\rGGSW\r",
        "; a comment\n\n>a\nMK VL\tA\n>b\nG-GSW-\n",
        gzip.compress(b">a\nMKVLA\n>b\nGGSW\n"),
        bz2.compress(b">a\nMKVLA\n>b\nGGSW\n"),
        lzma.compress(b"id,seq\na,MKVLA\nb,GGSW\n"),
        "Entry\tProtein names, full\tSequence\na\tx, y\tMKVLA\nb\t\tGGSW\n",
        '\ufeff"ID";"Amino acid sequence";"Tm"\r\n"a";"MKVLA";1,5\r\n;;\r\nb;GGSW;2\r\n',
        "Sequences\n\nname, seq ,note\na, MKVLA ,\nb,GGSW\n",
        'id,seq,note\na,"MKV\nLA","two\nlines"\nb,GGSW,\n',
        pytest.param(
            workbook(
                Notes=[["Made in May"]],
                Mutations=[["mutant"], ["K2R"]],
                Data=[["Screen"], [], ["ID", "Sequence", "Tm"], ["a", "MKV\nLA"], ["b", "GGSW", 1]],
            ),
            id="workbook",
        ),
    ],
    ids=lambda value: None if isinstance(value, str) else "compressed",
)
def test_a_file_as_people_save_it_gives_the_clean_records(read, contents):
    assert read(contents) == CLEAN


@given(
    seqs=st.lists(st.text("ACDEFGHIKLMNPQRSTUVWXY", min_size=1), min_size=1, max_size=5),
    width=st.integers(1, 80),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_wrapping_and_line_ends_change_nothing(read, seqs, width, newline):
    lines = []
    for number, seq in enumerate(seqs):
        lines += [f">p{number}", *(seq[i : i + width] for i in range(0, len(seq), width))]
    assert list(read(newline.join(lines)).values()) == seqs


@given(
    seqs=st.lists(st.text("ACDEFGHIKLMNPQRSTVWY", min_size=1), min_size=1, max_size=5),
    ids=st.lists(st.text('ab1 ,;|"=é', min_size=1).map("x{}x".format), min_size=5, unique=True),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_separators_and_quotes_change_nothing(read, seqs, ids, delimiter, quoting, mark):
    text, records = io.StringIO(), dict(zip(ids, seqs, strict=False))
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(
        [("id", "seq"), *records.items()]
    )
    assert read(mark + text.getvalue()) == records


@given(contents=st.binary(max_size=60) | st.text('>,;"\t\n\r*- seqMK1', max_size=60))
def test_any_bytes_give_records_or_a_message(read, contents):
    try:
        records = read(contents)
    except ProteinBertError as error:
        assert "input.dat" in str(error)
    else:
        assert records and all(seq.isalpha() and seq.isupper() for seq in records.values())


@pytest.mark.parametrize(
    "contents",
    [
        "MKVLAAGIVGLL\nGGSW",
        "\ufeffmkvlaagivg ll\r\n\r\n ggsw*\r\n",
        pytest.param(workbook(Sheet1=[["MKVLAAGIVGLL"], [], ["GGSW"]]), id="workbook"),
    ],
)
def test_one_sequence_a_line(read, contents):
    assert read(contents) == {"row1": "MKVLAAGIVGLL", "row2": "GGSW"}


def test_a_workbooks_numbers_are_read_as_they_were_typed(read):
    rows = [["id", "seq", "label"], [7, "MKV", 0.25], ["007", "GGS", 1], [8, "NA", True]]
    found = read(workbook(Data=rows), columns=ReadOptions(labelled=True))
    assert found == {"7": "MKV", "007": "GGS", "8": "NA"}
    assert [label for _, label in read.records.labels] == ["0.25", "1", "True"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack, small_pickle, tmp_path):
    command = [sys.executable, "-m", "proteinbert_pytorch", "embed", "-", "--output", "out.npz"]
    piped = pack(b">a\nMKVLA\n>b\nGGSW\n")
    subprocess.run([*command, "--weights", small_pickle], input=piped, cwd=tmp_path, check=True)
    assert np.load(tmp_path / "out.npz")["ids"].tolist() == ["a", "b"]


def test_words_for_missing_values_are_peptides_and_ids(read):
    table = "id,seq,label\nNA,NAN,1\n007,NA,\nnull,INF,0\n"
    assert read(table) == {"NA": "NAN", "007": "NA", "null": "INF"}


def test_rows_are_numbered_when_there_are_no_ids(read):
    assert read("label,seq\n1,MKV\n0,GGS\n") == {"row1": "MKV", "row2": "GGS"}


def test_columns_can_be_named(read):
    table = "clone,heavy,light\nc1,EVQL,DIQM\n"
    assert read(table, columns=ReadOptions("light", "clone")) == {"c1": "DIQM"}


def test_a_repeated_row_with_another_label_is_no_copy(read):
    with pytest.raises(ProteinBertError, match="for records that differ"):
        read(
            "id,seq,label\na,MKV,0\na,MKV,1\n",
            columns=ReadOptions(labelled=True),
            skip_invalid=True,
        )


def test_one_message_names_every_column_that_is_needed(read):
    table = "clone,heavy,binds\nc1,EVQL,yes\n"
    with pytest.raises(ProteinBertError, match="--seq-column, and one with --label-column"):
        read(table, columns=ReadOptions(labelled=True))
    with pytest.raises(ProteinBertError, match="no column called label"):
        read(table, columns=ReadOptions("heavy", labelled=True))


def test_numbering_the_rows_is_announced(read, caplog):
    caplog.set_level("INFO", "proteinbert_pytorch")
    assert read("clone,seq\nc1,EVQL\n") == {"row1": "EVQL"}
    assert "--id-column" in caplog.text


def test_what_was_changed_is_counted(read, caplog):
    read(f">a\nMK--V-BZ\n>b\n{'ACGT' * 10}\n")
    assert read.records.counts == {"gaps": 3, "other_residues": 2, "dna_like": 1}
    assert "look like DNA" in caplog.text


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (">ok\nMKV\n>inner\nMK*V\n", r"record 2 \(inner\): a stop \(\*\) at position 3"),
        (">ok\nMKV\n>lone\n*\n", r"\(lone\): no residues"),
        (">void\n>ok\nMKV\n", r"\(void\): no residues"),
        (">ok\nMKV\n>\nMKV\n", "record 2: no id"),
        (">ok\nMKV\n>ok\nMK\nV\n", r"record 2 \(ok\): a copy of record 1"),
        (">ok\nMKV\n>digit\nMK3V\n", r"\(digit\): '3', which is no amino acid"),
        (">ok\nMKV\n>sharp\nMKßV\n", "'ß', which is no amino acid"),
        (f">ok\nMKV\n>huge\n{'A' * 100_001}\n", "the limit is 100000"),
        ("id,seq\nok,MKV\nb,MKV,extra\n", r"line 3 \(b\): 3 cells"),
        ("id,seq\nok,MKV\nid,seq\n", "the header again"),
    ],
    ids=lambda value: value[:24],
)
def test_an_invalid_record_is_refused_by_name_or_listed(read, contents, message):
    with pytest.raises(ProteinBertError, match=message):
        read(contents)
    assert read(contents, skip_invalid=True) == {"ok": "MKV"}
    assert len(read.records.skipped) == 1


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (">a x\nMKV\n>a y\nGGS\n", "a: record 1 and record 2"),
        (" \n", "it is empty"),
        ("id,seq\n", "no valid records"),
        ("clone,heavy\nc1,EVQL\n", "Columns found: 'clone', 'heavy'"),
        ("id,seq,sequence\na,MKV,GGS\n", "'seq', 'sequence' all fit --seq-column"),
        ('id,seq\na,"MKV\nb,GGS\n', "Check its quotes"),
        ("<!doctype html><body>", "an HTML page"),
        (">a\nMKV\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b">a\n" + b"MKV" * 999)[:-12], "cut off"),
        ("Epitopes\nMKVLA\nGGSW\n", "Columns found: 'Epitopes'"),
        ("INS MALWMRLL\nALB MKWVTFIS\n", "no column called"),
        ("MKVLAGGSWC" * 6 + "\nMKV\n", "one sequence wrapped at 60"),
        (workbook(A=[["seq"], ["MKV"]], B=[["seq"], ["GGS"]]), "sheets 'A', 'B'"),
        (workbook(), "it is empty"),
        (workbook(A=[["seq"], ["MKV"]])[:-99], "not a whole Excel workbook"),
        (zipped("a.fasta", ">a\nMKV\n"), "Unpack it"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "an .xls workbook"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_an_unusable_file_is_refused_even_when_skipping(read, contents, message):
    with pytest.raises(ProteinBertError, match=message):
        read(contents, skip_invalid=True)
