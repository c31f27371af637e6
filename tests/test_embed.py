import json
import resource
import signal
import sys
import threading
from urllib.parse import unquote

import h5py
import numpy as np
import pytest
import torch

import proteinbert_pytorch
from helpers import EXAMPLE, ROOT, assert_equal_in_fp32, protein, run, write_fasta
from proteinbert_pytorch.embedding import embedder
from proteinbert_pytorch.inference import tokenize_seqs

LAST_GLOBAL, LAST_SEQ = "global-merge2-norm-block2", "seq-merge2-norm-block2"


@pytest.fixture
def embed(cli, small_pickle, tmp_path):
    def call(records, *options, output="out.npz"):
        fasta = write_fasta(tmp_path / "in.fasta", records)
        target = tmp_path / output
        return cli("embed", fasta, "--weights", small_pickle, "--output", target, *options)

    return call


@torch.no_grad()
def plain(model, seq, seq_len, layer):
    """One sequence alone, with all its padding computed."""
    tokens = torch.from_numpy(tokenize_seqs([seq], seq_len)).long()
    return model.encode(tokens, layers=[layer]).layers[layer][0].numpy()


def test_each_record_gets_its_own_length_whatever_its_neighbours(embed, small_model, tmp_path):
    seq_lens = {1023: 2048, 1: 512, 510: 512, 70: 512, 511: 1024, 1022: 1024, 66: 512}
    records = {f"p{n}": protein(n, seed=n) for n in seq_lens}
    embed(records).ok()
    saved = np.load(tmp_path / "out.npz", allow_pickle=False)
    assert saved["ids"].tolist() == list(records)
    assert saved["seq_len"].tolist() == list(seq_lens.values())
    for seq, row in zip(records.values(), saved["embeddings"], strict=True):
        assert_equal_in_fp32(row, plain(small_model, seq, seq_lens[len(seq)], LAST_GLOBAL))


def test_order_holds_across_windows_batches_and_repeats(small_model, monkeypatch):
    monkeypatch.setattr(embedder, "window_bytes", lambda device: 600)
    seqs = [protein(3 + 11 * (i % 7), seed=i % 9) for i in range(30)] + ["MKV"] * 3
    found = proteinbert_pytorch.embed(small_model, seqs, batch_tokens=300)
    assert_equal_in_fp32(found, [plain(small_model, seq, 512, LAST_GLOBAL) for seq in seqs])


def test_titin_is_not_cut(embed, small_model, tmp_path):
    titin = protein(35_000)
    embed({"titin": titin}, "--per-residue", output="out.h5").ok()
    exact = plain(small_model.double(), titin, 65536, LAST_SEQ)
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["titin"].attrs["seq_len"] == 65536
        assert_equal_in_fp32(file["titin"], exact[1:35_001])
    assert_equal_in_fp32(plain(small_model.float(), titin, 65536, LAST_SEQ), exact)


@pytest.mark.parametrize(("rule", "seq_len"), [("fit", 12), ("64", 64)])
def test_rows_by_residue_and_their_mean(embed, small_model, tmp_path, rule, seq_len):
    records, layer = {"a": "MKV", "b": protein(10)}, "wide-conv-block1"
    expected = plain(small_model, records["b"], seq_len, layer)[1:11]
    embed(records, "--per-residue", "--layer", layer, "--seq-len", rule).ok()
    saved = np.load(tmp_path / "out.npz")
    assert saved["offsets"].tolist() == [0, 3, 13]
    assert_equal_in_fp32(saved["embeddings"][3:], expected)
    embed(records, "--mean-pool", "--layer", layer, "--seq-len", rule).ok()
    assert_equal_in_fp32(np.load(tmp_path / "out.npz")["embeddings"][1], expected.mean(axis=0))


@pytest.mark.parametrize(
    ("layer", "per_residue", "shape"),
    [
        ("last", False, (512,)),
        ("all", False, (15599,)),
        ("last", True, (3, 128)),
        ("all", True, (3, 1562)),
    ],
)
def test_full_size_widths(layer, per_residue, shape):
    model = proteinbert_pytorch.load("seeded")
    (found,) = proteinbert_pytorch.embed(model, ["MKV"], layer=layer, per_residue=per_residue)
    assert found.shape == shape


def test_awkward_ids_come_back_exactly_from_hdf5(embed, small_weights, tmp_path):
    ids = ["sp|P1|X_Y", "a/b", "a%2Fb", "../up", "/root", ".", "..", "A", "a", "蛋白", "=1+1"]
    embed({name: protein(5, seed) for seed, name in enumerate(ids)}, output="out.h5").ok()
    with h5py.File(tmp_path / "out.h5") as file:
        assert [dataset.attrs["original_id"] for dataset in file.values()] == ids
        assert [unquote(name) for name in file] == ids
        assert file.attrs["weights_sha256"] == small_weights.sha256
        settings = [file.attrs[name] for name in ("format_version", "layer", "precision")]
        assert settings == [1, "last", "fp32"]


def test_skipped_records_are_listed_in_the_report_and_the_file(embed, tmp_path):
    records = {"a": "MKV", "void": "", "long": protein(63)}
    embed(records, "--seq-len", 64).refused("(void): no residues", "(long): 63 residues do not fit")
    report = embed(records, "--seq-len", 64, "--skip-invalid").ok().json
    saved = np.load(tmp_path / "out.npz")
    assert saved["ids"].tolist() == ["a"]
    assert [record["id"] for record in report["skipped"]] == ["void", "long"]
    assert json.loads(str(saved["skipped"])) == report["skipped"]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_reduced_precision_is_near_but_not_equal(small_model, precision):
    exact = proteinbert_pytorch.embed(small_model, [protein(40)])
    found = proteinbert_pytorch.embed(small_model, [protein(40)], precision=precision)
    assert 5e-5 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 5e-2


@pytest.mark.parametrize(
    ("options", "output", "message"),
    [
        (["--layer", "pooler"], "out.npz", "no layer is called 'pooler'"),
        (["--layer", LAST_SEQ], "out.npz", "add --per-residue"),
        (["--seq-len", "2"], "out.npz", "seq_len must be"),
        ([], "out.csv", "must end in .h5"),
        ([], "missing/out.npz", "does not exist"),
    ],
)
def test_bad_options(embed, options, output, message):
    embed({"a": "MKV"}, *options, output=output).refused(message)


def test_never_falls_back_to_seeded_weights(cli, tmp_path):
    cli("embed", EXAMPLE, "--output", tmp_path / "o.h5").refused("no weights at")


@pytest.mark.parametrize("name", ["out.h5", "out.npz"])
@pytest.mark.parametrize("room", [3_000, 60_000])
def test_a_full_disk_harms_no_earlier_file(small_pickle, tmp_path, name, room):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    (tmp_path / name).write_text("earlier")
    command = [
        sys.executable,
        "-B",
        "-m",
        "proteinbert_pytorch",
        "embed",
        EXAMPLE,
        "--output",
        name,
    ]
    options = ["--weights", small_pickle, "--per-residue", "--layer", "all"]
    run(*command, *options, cwd=tmp_path, preexec_fn=limit_file_size).refused("cannot write")
    assert (tmp_path / name).read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} <= {name, "out.h5.unfinished"}


def test_ctrl_c_leaves_no_file(embed, tmp_path, monkeypatch):
    def interrupt(*_):  # not the signal itself, which a background job ignores
        raise KeyboardInterrupt

    monkeypatch.setattr(embedder.Embedder, "_run", interrupt)
    assert embed({"a": "MKV"}, output="out.h5").status == 130
    assert [path.name for path in tmp_path.iterdir()] == ["in.fasta"]


@pytest.mark.parametrize("seqs", ["MKV", {"a": "MKV"}, [None]])
def test_the_api_refuses_what_is_not_a_list_of_strings(small_model, seqs):
    with pytest.raises(TypeError):
        proteinbert_pytorch.embed(small_model, seqs)
    with pytest.raises(TypeError):
        tokenize_seqs(seqs, 8)


def test_the_api_cleans_as_the_command_does(small_model):
    rows = proteinbert_pytorch.embed(small_model, ["mk v*"])
    assert_equal_in_fp32(rows[0], plain(small_model, "MKV", 512, LAST_GLOBAL))
    with pytest.raises(ValueError, match="sequence 1: no residues"):
        proteinbert_pytorch.embed(small_model, ["MKV", ""])


def test_the_toolkit_script_needs_no_arguments(cli, small_pickle, models_dir, tmp_path):
    cli("convert", "--input", small_pickle, "--output", models_dir / "proteinbert_pytorch.pt").ok()
    run(sys.executable, ROOT / "deploy_toolkit" / "inference_npu.py", cwd=tmp_path).ok()
    assert np.load(tmp_path / "embeddings.npz")["ids"][0] == "ubiquitin"


def test_reading_computing_and_writing_overlap(small_model):
    """Each stage can go on only when the ones before it have got ahead."""
    read_on, computed_on, done = threading.Event(), threading.Event(), []

    def reading():
        yield "MKV"  # each is a window of its own
        read_on.set()
        yield "MKW"

    def computed(n_done):
        assert read_on.wait(60)
        done.append(n_done)
        if sum(done) == 2:
            computed_on.set()

    with embedder.Embedder(small_model, batch_tokens=1).overlapped(reading(), computed) as results:
        next(results)
        assert computed_on.wait(60)
        assert len(list(results)) == 1
