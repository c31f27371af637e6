"""safetensors and ONNX."""

import json
import sys
import tarfile
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import safetensors.numpy
import safetensors.torch

import proteinbert_pytorch as pb
from helpers import EXAMPLE, ROOT, SMALL, assert_equal_in_fp32, protein, run_official
from proteinbert_pytorch.convert_weights import read_weights
from proteinbert_pytorch.parity.recording import STORED, read_recording
from proteinbert_pytorch.sequences.entries import TableForm
from proteinbert_pytorch.spec.head import new_head
from proteinbert_pytorch.spec.tasks import Task
from proteinbert_pytorch.weights import onnx_graph
from proteinbert_pytorch.weights.pt_file import write_checkpoint
from proteinbert_pytorch.weights.seeded import seeded_weights

TASKS = [
    Task("multilabel", False, ("a", "b, c", "é"), "|"),
    *(Task("numeric", per_residue) for per_residue in (False, True)),
    *(Task("binary", per_residue, ("no", "yes")) for per_residue in (False, True)),
    *(Task("categorical", per_residue, ("C", "E", "H")) for per_residue in (False, True)),
]
PLAIN = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "Tanh", "Sigmoid", "Softmax", "ReduceMean"),
    *("MatMul", "Conv", "Gather", "Concat", "Reshape", "Transpose", "Unsqueeze", "Shape", "Expand"),
    "Identity",
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_onnx_runtime(path, seqs, seq_len):
    tokens = pb.tokenize_seqs(seqs, seq_len).astype(np.int64)
    return onnxruntime.InferenceSession(path).run(None, {"tokens": tokens})


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_each_task_leaves_whole_in_both_formats(cli, tmp_path, task):
    config = replace(SMALL, kernel_size=4, dilation=3) if task.kind == "numeric" else SMALL
    weights = replace(seeded_weights(config, 1), head=new_head(config, task, 40, 0), origin="mine")
    write_checkpoint(weights, tmp_path / "m.pt")
    for name in ("m.safetensors", "m.onnx"):
        cli("export", "--weights", "m.pt", "--output", name).ok()
    back = read_weights("m.safetensors")
    assert (back.config, back.head.task, back.head.seq_len) == (config, task, 40)
    assert (back.origin, back.sha256) == ("mine", weights.sha256)

    for lengths, seq_len in ([38], 40), ([1, 7, 30, 31, 5], 40), ([100, 3], 160):
        seqs = [protein(length, length) for length in lengths]
        found = by_onnx_runtime("m.onnx", seqs, seq_len)[0]
        if task.per_residue:
            found = [rows[1 : n + 1] for rows, n in zip(found, lengths, strict=True)]
        expected = pb.predict(pb.load("m.pt"), seqs, seq_len=seq_len)
        assert_equal_in_fp32(np.vstack(found), np.vstack(expected))
    model = onnx.load("m.onnx")
    assert {node.op_type for node in model.graph.node} <= PLAIN
    assert not any(a.name == "auto_pad" for node in model.graph.node for a in node.attribute)
    about = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(about["head"])["task"]["classes"] == list(task.classes)
    assert (about["format_version"], about["weights_sha256"]) == ("1", weights.sha256)


def test_onnx_runtime_gives_the_official_packages_embeddings(cli):
    assert cli("export", "--weights", "seeded", "--output", "m.onnx").ok().json["passed"]
    cases = [pair for pair in read_recording(STORED).results if not pair[0].annotations.any()]
    assert cases
    for case, official in cases:
        embedding, per_residue = by_onnx_runtime("m.onnx", [case.sequence], case.seq_len)
        assert_equal_in_fp32(embedding[0], official.per_protein[-8943 - 512 : -8943])
        assert_equal_in_fp32(per_residue[0, case.positions], official.per_residue[:, -154:-26])


@pytest.mark.thorough
def test_onnx_does_not_drift_over_a_titin(cli):
    cli("export", "--weights", "seeded", "--output", "m.onnx").ok()
    seqs = [protein(20_000)]
    embedding, _ = by_onnx_runtime("m.onnx", seqs, 32_768)
    assert_equal_in_fp32(embedding, pb.embed(pb.load("seeded"), seqs))


def test_a_wrong_graph_never_gets_its_name(cli, numeric_model, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_graph, "LAYER_NORM_EPSILON", 1e-5)
    (tmp_path / "m.onnx").write_text("earlier")
    result = cli("export", "--weights", numeric_model, "--output", "m.onnx")
    assert (result.status, result.json["passed"], result.json["output"]) == (1, False, None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_without_the_onnx_packages_the_message_has_the_command(cli, small_pickle, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = cli("export", "--weights", small_pickle, "--output", "m.onnx")
    result.refused("-m pip install onnx onnxruntime")


@pytest.mark.parametrize("task", ["numeric", "categorical"])
def test_a_model_that_the_release_tuned_predicts_the_same_from_both(cli, tmp_path, task):
    with tarfile.open(ROOT / "tests" / "released" / "stored.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name in ("m.safetensors", "m.onnx"):
        cli("export", "--weights", f"{task}/model.pt", "--output", name).ok()
    model, seqs = pb.load(f"{task}/model.pt"), [protein(n, n) for n in range(1, 14)]
    expected = pb.predict(model, seqs)
    assert np.array_equal(pb.predict(pb.load("m.safetensors"), seqs), expected)
    assert_equal_in_fp32(by_onnx_runtime("m.onnx", seqs, model.first_seq_len)[0], expected)


def test_safetensors_work_as_weights_and_remember_the_table(cli, train, numeric_model, tmp_path):
    model = pb.load(numeric_model)
    model.table = TableForm(wild_type="MKVLAAGIVG", first_position=11).as_json()
    pb.save(model, "m.safetensors")
    pb.save(model, "m.pt")
    (tmp_path / "variants.csv").write_text("variant\nK12R\nM11A:G20W\n")
    for kind in ("pt", "safetensors"):
        cli("predict", "variants.csv", "--weights", f"m.{kind}", "--output", f"{kind}.csv").ok()
    assert (tmp_path / "pt.csv").read_text() == (tmp_path / "safetensors.csv").read_text()
    train("--weights", "m.safetensors", "--recipe", "probe-first", "--max-epochs", 1).ok()
    convert = "convert", "--input", "m.safetensors", "--output", "back.pt"
    assert cli(*convert, "--backbone").ok().json["task"] is None
    cli(*convert, "--dilation", 2).refused("states its own sizes")
    model.load_state_dict(safetensors.torch.load_file("m.safetensors"))  # with no key left over


@pytest.mark.tensorflow
def test_the_tensorflow_side_takes_safetensors_and_parquet_too(cli, small_pickle, tmp_path):
    cli("export", "--weights", small_pickle, "--output", "m.safetensors").ok()
    pd.DataFrame({"sequence": ["MKVLAAGIVG"]}).to_parquet("in.parquet")
    given = "in.parquet", "--weights", "m.safetensors"
    run_official(ROOT / "scripts" / "tools" / "get_embeddings_gpu.py", *given).ok()
    cli("embed", *given, "--layer", "all", "--output", "ours.parquet").ok()
    cli("compare", "embeddings_gpu.npz", "ours.parquet").ok()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, about: about.update(format_version="2"), "format version 2"),
        (lambda tensors, about: about.clear(), "did not write it"),
        (lambda tensors, about: about.update(config="{"), "damaged"),
        (lambda tensors, about: tensors.pop("head.bias"), "head.bias is missing"),
        (lambda tensors, about: tensors["head.bias"].fill(3), "no longer match"),
    ],
)
def test_a_changed_safetensors_file_is_refused(cli, numeric_model, tmp_path, change, message):
    cli("export", "--weights", numeric_model, "--output", "m.safetensors").ok()
    with safetensors.safe_open("m.safetensors", "numpy") as file:
        tensors, about = safetensors.numpy.load_file("m.safetensors"), file.metadata()
    change(tensors, about)
    safetensors.numpy.save_file(tensors, "changed.safetensors", about or None)
    cli("embed", EXAMPLE, "--weights", "changed.safetensors", "--output", "o.h5").refused(message)
    (tmp_path / "cut").write_bytes((tmp_path / "m.safetensors").read_bytes()[:-5])
    cli("predict", EXAMPLE, "--weights", "cut", "--output", "o.csv").refused("cut off")
