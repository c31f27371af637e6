"""Models that the official package fine-tuned and saved, against its own predictions."""

import json

import numpy as np
import pytest

import proteinbert_pytorch as proteinbert
import toy_tasks
from helpers import (
    EXAMPLE,
    OFFICIAL_SIDE,
    ROOT,
    TEST_ALL,
    assert_equal_in_fp32,
    run_official,
)

pytestmark = pytest.mark.tensorflow

STANDARD = [("binary", False, "all"), ("binary", True, "all"), ("categorical", True, "all")]
STANDARD += [("binary", False, "outputs")]
if TEST_ALL:
    STANDARD += [("categorical", False, "all"), ("numeric", False, "all")]
    STANDARD += [("categorical", True, "outputs")]
CUSTOM = "numeric", False, "custom"
# Each takes TensorFlow half a minute, and its reader does not depend on the task.
SAVED_MODELS = STANDARD if TEST_ALL else [("binary", True, "all")]
FILES = ["generator", "list", "pair", "by_name.h5", "by_class.weights.h5"]


def job(kind, per_residue, reads, folder):
    seqs, labels = toy_tasks.labelled(kind, per_residue, 8, 1)
    classes = None
    if kind == "binary":
        classes, labels = [0, 1], labels if per_residue else [int(x == "yes") for x in labels]
    elif kind == "categorical":
        classes = sorted(set("".join(labels) if per_residue else labels), reverse=True)
    folder.mkdir()
    about = {"kind": kind, "per_residue": per_residue, "reads": reads, "classes": classes}
    about["saved_model"] = (kind, per_residue, reads) in SAVED_MODELS
    return {"folder": str(folder), "seqs": seqs, "labels": labels, **about}


@pytest.fixture(scope="module")
def saved(small_pickle, tmp_path_factory):
    root = tmp_path_factory.mktemp("tuned")
    folders = {case: root / str(number) for number, case in enumerate([*STANDARD, CUSTOM])}
    jobs = {case: job(*case, folder) for case, folder in folders.items()}
    (root / "jobs.json").write_text(json.dumps(list(jobs.values())))
    run_official(OFFICIAL_SIDE / "save_tuned.py", small_pickle, root / "jobs.json").ok()
    return {case: (folders[case], jobs[case]) for case in jobs}


def assert_predicts_the_same(cli, source, folder, job, *, told):
    hints = ["--task", job["kind"]] * told
    if told and job["kind"] == "categorical":
        hints += ["--labels", *job["classes"]]
    cli("convert", "--input", source, "--output", folder / "m.pt", "--seq-len", 64, *hints).ok()
    model = proteinbert.load(folder / "m.pt")
    assert list(model.task.classes) == list(map(str, job["classes"] or []))
    expected = np.load(folder / "expected.npz")["outputs"]
    if job["per_residue"]:
        expected = [row[1 : len(s) + 1] for row, s in zip(expected, job["seqs"], strict=True)]
    assert_equal_in_fp32(np.vstack(proteinbert.predict(model, job["seqs"])), np.vstack(expected))


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("case", STANDARD, ids=str)
def test_each_format_and_task(cli, saved, case, file):
    folder, job = saved[case]
    assert_predicts_the_same(cli, folder / file, folder, job, told=file != "generator")


@pytest.mark.parametrize("case", SAVED_MODELS, ids=str)
def test_a_saved_model(cli, saved, case):
    folder, job = saved[case]
    convert = ["convert", "--input", folder / "saved_model", "--output", folder / "m.pt"]
    cli(*convert).refused("savedmodel_to_h5.py")
    script = ROOT / "scripts" / "tools" / "savedmodel_to_h5.py"
    run_official(script, folder / "saved_model", "--output", folder / "out.h5").ok()
    assert_predicts_the_same(cli, folder / "out.h5", folder, job, told=True)


def test_what_the_file_does_not_say_is_asked_for(cli, saved, tmp_path):
    def convert(case, file, *options):
        source = saved[case][0] / file
        return cli("convert", "--input", source, "--output", tmp_path / "m.pt", *options)

    binary, categorical = ("binary", False, "all"), ("categorical", True, "all")
    convert(binary, "list").refused("--task binary or numeric")
    convert(categorical, "by_name.h5", "--task", "categorical").refused("--labels")
    convert(categorical, "pair", "--task", "categorical", "--labels", "H,E").refused("3 classes")
    convert(binary, "generator", "--task", "numeric").refused("its task is binary")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("file", "name"),
    [("generator", "two_layers_on_top"), ("by_name.h5", "bottleneck"), ("list", "(30, 7)")],
)
def test_a_custom_head_is_refused_by_name_and_its_backbone_taken(cli, saved, file, name):
    folder, job = saved[CUSTOM]
    convert = ["convert", "--input", folder / file, "--output", folder / "m.pt"]
    cli(*convert, "--task", "numeric").refused("custom head", name, "--backbone")
    cli(*convert, "--backbone").ok()
    seq = job["seqs"][0]
    (found,) = proteinbert.embed(
        proteinbert.load(folder / "m.pt"), [seq], per_residue=True, seq_len=64
    )
    assert_equal_in_fp32(found, np.load(folder / "expected.npz")["hidden"][0, 1 : len(seq) + 1])


def test_a_layer_that_the_file_did_not_keep_is_never_read(cli, saved, tmp_path):
    source, model = saved["binary", True, "all"][0] / "list", tmp_path / "m.pt"
    report = cli("convert", "--input", source, "--output", model, "--task", "binary").ok().json
    assert "output-annotations" in report["absent_layers"]
    embed = ["embed", EXAMPLE, "--weights", model, "--output", tmp_path / "e.npz"]
    cli(*embed).refused("did not keep")
    cli(*embed, "--per-residue").ok()
    cli("pretrain", EXAMPLE, "--weights", model, "--output", tmp_path / "run").refused("not keep")


def test_a_prefixed_module_path_changes_nothing(cli, saved, tmp_path):
    folder, job = saved["binary", False, "all"]
    pickled = (folder / "generator").read_bytes()
    renamed = pickled.replace(b"proteinbert.", b"lab.pb.copy.")  # of the same length
    assert renamed != pickled
    (tmp_path / "model.pt").write_bytes(renamed)
    assert_predicts_the_same(cli, tmp_path / "model.pt", folder, job, told=False)
