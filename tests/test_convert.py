import gzip
import os
import pickle
import sys

import numpy as np
import pytest
import torch

from helpers import ROOT, SMALL, run
from proteinbert_pytorch.convert_weights import convert_tf_to_pytorch, read_weights
from proteinbert_pytorch.inference import tokenize_seqs
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.seeded import seeded_weights


@pytest.fixture
def convert(cli, tmp_path):
    def call(contents):
        (tmp_path / "in.pkl").write_bytes(contents)
        result = cli("convert", "--input", tmp_path / "in.pkl", "--output", tmp_path / "out.pt")
        assert (tmp_path / "out.pt").exists() == (result.status == 0)
        return result

    return call


@pytest.fixture
def converted(cli, small_pickle, tmp_path):
    cli("convert", "--input", small_pickle, "--output", tmp_path / "small.pt").ok()
    return tmp_path / "small.pt"


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda a: a.astype(">f8")])
def test_every_array_survives(convert, small_weights, tmp_path, protocol, layout):
    arrays = [layout(array) for array in small_weights.arrays]
    convert(pickle.dumps((np.int64(30), arrays, [np.int64(1), *arrays]), protocol)).ok()
    found = read_weights(tmp_path / "out.pt")
    assert found.config == SMALL
    for ours, theirs in zip(found.arrays, small_weights.arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_file_is_plain_cpu_tensors_with_a_version(converted, small_weights):
    contents = torch.load(converted, weights_only=True)
    assert contents["format_version"] == 1 and contents["config"]["n_blocks"] == 2
    state = contents["state_dict"]
    assert {tensor.device.type for tensor in state.values()} == {"cpu"}
    # Keras keeps Conv1D as (width, in, out), and PyTorch as (out, in, width).
    assert state["blocks.0.narrow_conv.weight"][3, 2, 1] == small_weights.arrays[5][1, 2, 3]


def test_a_pickle_that_calls_something_else_is_named_and_not_run(convert, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for protocol in (0, 4):
        convert(pickle.dumps((30, [MakesFolder()], None), protocol)).refused("posix.mkdir")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (gzip.compress(b"x"), "gzip-compressed"),
        (b">p\nMKV\n", "not a pickle"),
        (pickle.dumps({"a": 1}), "not of (n_annotations"),
        (pickle.dumps((3, ["text"], None)), "item 0"),
        (pickle.dumps((3, [np.array(["a"], object)], None)), "not an array of floats"),
        (pickle.dumps((3, [np.zeros(2, complex)], None)), "not of plain numbers"),
    ],
)
def test_a_wrong_file_is_called_what_it_is(convert, contents, message):
    convert(contents).refused(message, "proteinbert download")


@pytest.mark.parametrize("share", [0.001, 0.5, 0.9999])
def test_a_cut_off_file(convert, small_pickle, share):
    whole = small_pickle.read_bytes()
    convert(whole[: int(len(whole) * share)]).refused("cut off")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: a[:-1], "there are 52 arrays"),
        (lambda a: [*a, a[-1]], "there are 54 arrays"),
        (lambda a: [a[2], a[1], a[0], *a[3:]], "array 0 (dense-global-input/kernel) has shape"),
        (lambda a: [a[0], a[1] * np.nan, *a[2:]], "(dense-global-input/bias) holds NaN"),
    ],
)
def test_wrong_arrays_are_named(convert, small_weights, change, message):
    convert(pickle.dumps((30, change(small_weights.arrays), None))).refused(message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=99), "format version 99"),
        (lambda c: c.pop("format"), "did not write it"),
        (lambda c: c["state_dict"].pop("output_seq.bias"), "output_seq.bias is missing"),
        (lambda c: c["state_dict"]["output_seq.bias"].add_(1), "no longer match"),
        (lambda c: c["config"].update(n_blocks=10**9), "declares 1000000000 blocks"),
        (lambda c: c.update(extra=os.getcwd), "Nothing in it was run"),
    ],
)
def test_a_changed_checkpoint_is_refused(converted, change, message):
    contents = torch.load(converted, weights_only=True)
    change(contents)
    torch.save(contents, converted)
    with pytest.raises(ValueError, match=message):
        read_weights(converted)


def test_a_cut_off_checkpoint_is_refused(converted):
    converted.write_bytes(converted.read_bytes()[:5000])
    with pytest.raises(ValueError, match="cut off"):
        read_weights(converted)


def test_seeded_weights_keep_their_label_through_files(cli, tmp_path):
    write_official(seeded_weights(), tmp_path / "w.pkl")
    result = cli("convert", "--input", tmp_path / "w.pkl", "--output", tmp_path / "w.pt").ok()
    assert "UNTRAINED" in result.err
    assert (result.json["arrays"], result.json["parameters"]) == (145, 15_981_321)
    assert read_weights(tmp_path / "w.pt").origin == "seeded (untrained)"


def test_the_python_that_people_already_have(small_pickle, monkeypatch):
    monkeypatch.setenv("HOME", str(small_pickle.parent))
    model, n_annotations = convert_tf_to_pytorch(f"~/{small_pickle.name}")
    tokens = tokenize_seqs(["ACD", "Y"], 6)
    assert tokens.tolist() == [[23, 0, 1, 2, 24, 25], [23, 21, 24, 25, 25, 25]]
    output_seq, output_annotations = model(
        torch.from_numpy(tokens).long(), torch.zeros(2, n_annotations)
    )
    assert isinstance(model, torch.nn.Module)
    assert (output_seq.shape, output_annotations.shape) == ((2, 6, 26), (2, 30))


@pytest.mark.parametrize("folder", ["deploy_toolkit", "scripts/deploy_toolkit"])
def test_the_toolkit_script_by_either_path(folder, small_pickle, small_weights, tmp_path):
    script = ROOT / folder / "convert_weights.py"
    run(sys.executable, script, "--input", small_pickle, "--output", "Y.pt", cwd=tmp_path).ok()
    assert read_weights(tmp_path / "Y.pt").sha256 == small_weights.sha256
