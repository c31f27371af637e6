"""Input that is not what it seems is refused, or named in the JSON's warnings."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import proteinbert_pytorch as pb
from helpers import assert_equal_in_fp32, protein

A, B = protein(50, 1), protein(36, 2)


@pytest.fixture
def embed(cli, small_pickle, tmp_path):
    def call(contents, *options, name="in.txt"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        output = tmp_path / "out.npz"
        result = cli(
            "embed", tmp_path / name, "--weights", small_pickle, "--output", output, *options
        )
        call.saved = dict(np.load(output)) if result.status == 0 else None
        return result

    return call


@pytest.fixture
def assert_embedded(embed, small_model):
    def check(records):
        assert embed.saved["ids"].tolist() == list(records)
        assert_equal_in_fp32(embed.saved["embeddings"], pb.embed(small_model, records.values()))

    return check


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sequence unavailable", "words"),
        ("NOT FOUND", "words"),
        ("Pending", "a word"),
        ("Ala-Gly-Ser-Trp", "three-letter"),
        ("MetLysVal", "three-letter"),
        ("MET LYS VAL", "three-letter"),
        ("Ac-DRVYIHPF", "end group"),
        ("H-DRVYIHPF-OH", "end group"),
        ("K.DRVYIHPF.R", "flanking"),
        (f"{B}.{B}", "a stop (.)"),
    ],
)
def test_what_is_no_plain_sequence_is_refused_by_record(embed, small_model, text, message):
    contents = f">good\n{A}\n>odd\n{text}\n"
    embed(contents).refused("(odd)", message)
    report = embed(contents, "--skip-invalid").warned("skipped 1", "odd").json
    assert (report["written"], [record["id"] for record in report["skipped"]]) == (1, ["odd"])
    with pytest.raises(pb.ProteinBertError, match="sequence 1"):
        pb.embed(small_model, [A, text])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{B}\n{'I' * 12}{'M' * 12}{'O' * 12}", "line of labels"),
        (f"{B}\nCCCHHHHHHHTTSSEEEEECCGGGHHHHHCCEEECC", "line of labels"),
        ("CCCCCHHHHHHHHCCCEEEEECCCCCHHHHHCC", "line of labels"),
        ("DRVpYIHPF", "mixed upper and lower case"),
        (f"{B}-{B}", "dashes"),
        ("missing", "lower-case"),
        ("NAME HERE", "spaces"),
        ("METLYSVALALA", "three-letter"),
        ("XXXXXXXXMK", "X or U"),
        ("GATTACAGATCC", "DNA"),
        (f"{B}Z", "<OTHER>"),
    ],
)
def test_what_may_be_no_protein_is_named_in_a_warning(embed, small_model, text, message):
    embed(f">good\n{A}\n>odd\n{text}\n").warned(message, "1 record: odd")
    with pytest.warns(pb.ProteinBertWarning, match=f"{message}.*sequence 1") as caught:
        pb.embed(small_model, [A, text])
    assert caught[0].filename == __file__


def test_clean_input_is_quiet_and_many_doubts_are_counted(embed, assert_embedded):
    spaced = " ".join(A[start : start + 10] for start in range(0, 50, 10))
    contents = f">a\n{A}.\n>b\n{B.lower()}*\n>c\n{spaced}\n>d\n{' '.join(B)}\n>e\n{B}HHHHHH\n"
    assert embed(contents).ok().json["warnings"] == []
    assert_embedded({"a": A, "b": B, "c": A, "d": B, "e": f"{B}HHHHHH"})
    embed("".join(f">p{n}\n{A}B\n" for n in range(25))).warned("25 records: p0, p1", "15 more")


def test_an_alignment_may_have_dots_and_insertions(embed, assert_embedded):
    contents = f">a\n{A}\n>b\n--{A[2:20]}..gs{A[20:]}\n"
    assert len(embed(contents).warned("alignment gaps", "1 record: b").json["warnings"]) == 1
    assert_embedded({"a": A, "b": f"{A[2:20]}GS{A[20:]}"})


def test_variants_of_one_length_are_no_alignment(embed):
    embed(f">a\n{A}\n>b\n{A[:9]}.{A[10:]}\n").refused("(b): a stop (.)")


def test_a_header_that_says_dna(embed):
    embed(f">1x_A mol:protein\n{A}\n>1x_B mol:na length:4\nGCGC\n").warned("DNA", "1 record: 1x_B")


def test_a_header_inside_a_line_names_and_lists_both_records(embed):
    contents = f">one\n{A}>two\n{B}\n>three\n{B}\n"
    embed(contents).refused("a header is inside line 2", "one and two")
    report = embed(contents, "--skip-invalid").ok().json
    assert (report["written"], [record["id"] for record in report["skipped"]]) == (
        1,
        ["one", "two"],
    )


def test_ids_from_whole_headers_or_numbers(embed, assert_embedded):
    contents = f">T=1, sample=1\n{A}\n>T=1, sample=2\n{B}\n"
    embed(contents).refused("--id-from")
    embed(contents, "--id-from", "header").ok()
    assert_embedded({"T=1, sample=1": A, "T=1, sample=2": B})
    embed(f"id,seq\nx,{A}\nx,{B}\n", "--id-from", "number").ok()
    assert_embedded({"row1": A, "row2": B})


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_other_encodings_are_named_not_guessed(embed, assert_embedded, encoding):
    contents = f"id\tsequence\r\n泛素\t{A}\r\n".encode(encoding)
    embed(contents).refused("--encoding")
    embed(contents, "--encoding", "klingon").refused("not a text encoding")
    embed(contents, "--encoding", encoding).ok()
    assert_embedded({"泛素": A})


def test_a_nul_byte_is_named_with_its_line(embed):
    embed(f">a\n{A}\n\0").refused("line 3 has a NUL byte")


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("stockholm", f"# STOCKHOLM 1.0\np {B}\n//\n"),
        ("pir", f">P1;p\nSome protein, from somewhere\n{B}*\n"),
        (
            "genbank",
            f"LOCUS       p{' ' * 25}36 aa            linear   SYN 02-FEB-2021\n"
            f"DEFINITION  made up.\nORIGIN\n        1 {B.lower()}\n//\n",
        ),
    ],
)
def test_other_formats_are_named_not_guessed(embed, assert_embedded, name, contents):
    refusal = embed(contents).refused()
    assert name == "pir" or ("--format" in refusal.err and "Columns found" not in refusal.err)
    embed(contents, "--format", "fastq").refused("--format fastq")
    embed(gzip.compress(contents.encode()), "--format", name).ok()
    assert_embedded({"p": B})


def test_the_sequence_column_is_never_the_id_and_may_be_a_number(embed, assert_embedded):
    contents = f"Key,Epitope,Epitope\nIRI,Kind,Name\ne1,linear,{A}\ne2,linear,{A}\n"
    embed(contents, "--seq-column", "Name").warned("header is on line 2")
    assert_embedded({"row1": A, "row2": A})
    embed(contents, "--seq-column", 3).refused("data row 1", "a word")
    embed(f"e1,{A}\ne2,{B}\n", "--seq-column", 2, "--id-column", 1).warned("no header")
    assert_embedded({"e1": A, "e2": B})


def test_no_record_vanishes_above_a_word_that_could_be_a_header(embed, assert_embedded):
    embed(f"{A}\nPEPTIDE\n{B}\n").ok()
    assert_embedded({"row1": A, "row2": "PEPTIDE", "row3": B})
    embed(f"p1,{A}\np2,PEPTIDE\np3,{B}\n").refused("line 1 looks like a record")
    embed(f"PEPTIDE\n{B}\n").warned("PEPTIDE is read as the column's name")


def test_a_sequence_that_excel_cut(embed):
    embed(f"id,seq\ntitin,{protein(32_767)}\n").refused("(titin)", "where Excel cuts")


def test_a_plain_file_with_a_compressed_name(embed, assert_embedded):
    embed(f">a\n{A}\n", name="in.fasta.gz").ok()
    assert_embedded({"a": A})


def test_a_name_that_the_font_lacks_gives_one_message(cli, small_pickle, tmp_path, recwarn):
    (tmp_path / "in.fasta").write_text(">泛素\nMKV\n", "utf-8")
    outputs = "--output", tmp_path / "a.npz", "--plot", tmp_path / "a.png"
    cli("attention", tmp_path / "in.fasta", "--weights", small_pickle, *outputs).warned("font")
    assert not [found for found in recwarn if "Glyph" in str(found.message)]


CELLS = st.sampled_from([A, B, "PEPTIDE", "SEQ", "seq", "", "MK*V", "Not found", "a-b", "NA"])


@given(
    cells=st.lists(CELLS, max_size=8), form=st.sampled_from(["fasta", "joined", "table", "bare"])
)
def test_rows_in_equal_rows_out_plus_rows_skipped(tmp_path_factory, cells, form):
    from proteinbert_pytorch.sequences.records import open_records

    cells = [A, *cells]
    lines = {
        "fasta": [f">p{n}\n{cell}\n" for n, cell in enumerate(cells)],
        "joined": [f">p{n}\n{cell}" + "\n" * (n % 2 == 0) for n, cell in enumerate(cells)],
        "table": ["id,seq\n", *(f"p{n},{cell}\n" for n, cell in enumerate(cells))],
        "bare": [f"{cell}\n" for cell in cells if cell],
    }[form]
    path = tmp_path_factory.mktemp("rows") / "in.txt"
    path.write_text("".join(lines))
    try:
        with open_records(path, skip_invalid=True) as records:
            assert len(records.ids) + len(records.skipped) == len(lines) - (form == "table")
    except pb.ProteinBertError:
        assert form == "bare"  # too unlike a list to be read as one


def test_every_command_accounts_for_its_rows_and_has_warnings(
    cli, numeric_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = [f"p{n},{protein(4, n)},{n}" for n in range(20)] + ["bad,MK*V,1"]
    (tmp_path / "t.csv").write_text("id,seq,label\n" + "\n".join(rows))
    short = ["--max-epochs", 1, "--seq-len", 16]
    jobs = {
        "embed": (["t.csv", "--output", "e.h5"], ["written"]),
        "attention": (["t.csv", "--output", "a.npz"], ["written"]),
        "trace": (["t.csv", "--output", "t.npz"], ["written"]),
        "predict": (["t.csv", "--output", "p.csv"], ["written"]),
        "scan": (["t.csv", "--output", "s.csv"], ["written"]),
        "pretrain": (["t.csv", "--output", "p", *short, "--steps-per-epoch", 1], ["records"]),
        "finetune": (
            ["--train", "t.csv", "--task", "numeric", "--output", "f", "--max-records", 9, *short],
            ["train_records", "valid_records", "not_sampled"],
        ),
        "evaluate": (["t.csv", "--json"], []),
    }
    for command, (options, counts) in jobs.items():
        result = cli(command, *options, "--weights", numeric_model, "--skip-invalid")
        report = result.warned("skipped 1", "bad").warned("UNTRAINED").json
        n_out = sum(report[name] for name in counts) or report["by_length"][-1]["records"]
        assert (n_out, len(report["skipped"])) == (20, 1), command
    for stored in ("f/metrics.json", "p/metrics.json", "p.csv.json"):
        assert "UNTRAINED" in str(json.loads((tmp_path / stored).read_text())["warnings"])
    cli("export", "--weights", "f/model.pt", "--output", "f.pkl").warned("UNTRAINED")
    cli("convert", "--input", "f.pkl", "--output", "f.pt").warned("UNTRAINED")
