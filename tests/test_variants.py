"""Variants as labs write them."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import proteinbert_pytorch as pb
from helpers import protein, write_fasta

WILD_TYPE = "MKVLAGWDET"
NAMES = "Ala Cys Asp Glu Phe Gly His Ile Lys Leu Met Asn Pro Gln Arg Ser Thr Val Trp Tyr".split()
THREE_LETTERS = dict(zip("ACDEFGHIKLMNPQRSTVWY", NAMES, strict=True))


@pytest.fixture
def scan(cli, numeric_model, tmp_path):
    def call(table, *options):
        (tmp_path / "variants.txt").write_text(table)
        fasta, output = write_fasta(tmp_path / "wt.fasta", {"wt": WILD_TYPE}), tmp_path / "s.csv"
        listed = "--variants", tmp_path / "variants.txt"
        result = cli(
            "scan", fasta, *listed, "--weights", numeric_model, "--output", output, *options
        )
        call.rows = list(csv.DictReader(output.open())) if result.status == 0 else None
        return result

    return call


def assert_scanned(rows, expected, model_path):
    assert [row["variant"] for row in rows] == list(expected)
    values = pb.predict(pb.load(model_path), expected.values())[:, 0]
    assert [float(row["prediction"]) for row in rows] == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize(
    "table",
    [
        "variant\tscore\nK2R\t1\nK2R,W7F\t2\nWT\t0\n",
        "K2R\nK2R W7F\nwild-type\n",
        "mutant,score\nK2R,1\nK2R;W7F,2\n_wt,0\n",
        "accession,hgvs_nt,hgvs_pro\na,NA,p.Lys2Arg\nb,NA,p.[Lys2Arg;Trp7Phe]\nc,NA,p.=\n",
        "NP_1.1:p.(Lys2Arg)\np.K2R/p.W7F\np.(=)\n",
    ],
)
def test_a_row_is_one_variant(scan, numeric_model, table):
    assert scan(table).ok().json["variants"] == 3
    expected = {"K2R": "MRVLAGWDET", "K2R:W7F": "MRVLAGFDET", "WT": WILD_TYPE}
    assert_scanned(scan.rows, expected, numeric_model)


def test_stops_and_changes_of_length_are_listed_and_skipped(scan):
    odd = ["K2*", "p.Val3Ter", "p.Leu4del", "c.12A>G", "p.[Lys2Arg];[Val3Ala]", ""]
    table = "mutant,score\n" + "".join(f"{text},1\n" for text in ["A5A", "p.Gly6=", "K2R", *odd])
    scan(table).refused("(K2*): a stop", "--skip-invalid")
    report = scan(table, "--skip-invalid").warned("skipped 6").json
    assert [record["id"] for record in report["skipped"]] == odd
    assert [float(row["effect"]) == 0 for row in scan.rows] == [True, True, False]


def test_the_refusal_says_which_numbering_fits(scan, numeric_model, tmp_path):
    table = "K31R\nV32A\nW36F\n"
    scan(table).refused("All positions fit with --first-position 30")
    scan(table, "--first-position", 30, "--plot", tmp_path / "s.png").ok()
    expected = {"K31R": "MRVLAGWDET", "V32A": "MKALAGWDET", "W36F": "MKVLAGFDET"}
    assert_scanned(scan.rows, expected, numeric_model)
    # One fits by chance, which is no reason to skip the rest.
    scan(f"{table}M1A\n", "--skip-invalid").refused("3 of 4 positions fit with --first-position 30")


@given(
    changes=st.dictionaries(
        st.integers(0, 39), st.sampled_from(list(THREE_LETTERS)), min_size=1, max_size=4
    ),
    first=st.integers(-20, 900),
    between=st.sampled_from([":", ",", ", ", ";", "/", "+", "_", " ", "|", "-"]),
    style=st.sampled_from(["plain", "lower", "hgvs"]),
)
def test_every_spelling_gives_the_same_protein(changes, first, between, style):
    from proteinbert_pytorch.sequences.variants import mutated, parse_variants

    seq = protein(40)
    code = THREE_LETTERS.get if style == "hgvs" else str
    text = between.join(f"{code(seq[at])}{at + first}{code(to)}" for at, to in changes.items())
    text = {"plain": text, "lower": text.lower(), "hgvs": f"p.[{text}]"}[style]
    (variant,) = parse_variants([text], seq, first)
    assert mutated(seq, variant, first) == "".join(changes.get(i, x) for i, x in enumerate(seq))


@given(texts=st.lists(st.text("MKVApLysTer.[]=*:, 123", max_size=12), max_size=6))
def test_any_text_is_a_variant_or_is_listed(texts):
    from proteinbert_pytorch.sequences.variants import check_variants, listed_entries

    sound = [f"{residue}{at}C" for at, residue in enumerate(WILD_TYPE, start=1)]
    valid, skipped = check_variants(listed_entries(sound + texts), WILD_TYPE, skip_invalid=True)
    assert len(valid) + len(skipped) == len(sound + texts)
