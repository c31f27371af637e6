"""setup.sh, in a copy of the bundle whose path has a space in it."""

import os
from dataclasses import replace

import h5py
import pytest

from helpers import copy_bundle, environment_with_requirements, run
from proteinbert_pytorch.weights import published
from proteinbert_pytorch.weights.safetensors_file import write_safetensors


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = copy_bundle(tmp_path_factory.mktemp("setup") / "my bundle")
    environment_with_requirements(folder / ".venv")
    return folder


def example_origin(bundle):
    with h5py.File(bundle / "outputs" / "example.h5") as file:
        assert file["ubiquitin"].ndim == 1
        return file.attrs["weights_origin"]


def test_without_weights_it_finishes_on_seeded_ones_and_says_so(bundle, server, models_dir):
    result = run("bash", bundle / "setup.sh", "--mirror", server.url).ok()
    assert server.requests == [f"/{published.FILE_NAME}"]
    last_lines = "\n".join(result.out.splitlines()[-7:])
    for phrase in ("self-check passed", "UNTRAINED", "bash setup.sh --weights FILE"):
        assert phrase in last_lines
    assert example_origin(bundle) == "seeded (untrained)"
    assert list(models_dir.iterdir()) == []
    found = run("bash", "-uc", 'source "$0/env.sh" && command -v proteinbert', bundle).ok()
    assert found.out.strip() == str(bundle / ".venv" / "bin" / "proteinbert")


def test_require_weights_makes_that_a_failure(bundle):
    run("bash", bundle / "setup.sh", "--no-download", "--require-weights").refused("no weights")


@pytest.mark.thorough
def test_a_library_that_does_not_load_stops_it(bundle, tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ImportError('it requires NumPy 2.0')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run("bash", bundle / "setup.sh", "--no-download", "--weights=seeded", env=environment)
    result.refused("pyarrow does not load (it requires NumPy 2.0)", "proteinbert doctor")


@pytest.mark.thorough
def test_a_local_file_becomes_the_default_and_a_rerun_keeps_it(bundle, small_pickle):
    script = bundle / "setup.sh"
    first = run("bash", script, "--weights", small_pickle.name, cwd=small_pickle.parent).ok()
    assert "NOT the published weights" in first.out
    run("bash", script, "--no-download", "--require-weights").ok()
    assert example_origin(bundle) == "file small.pkl"


@pytest.mark.thorough
def test_an_export_of_the_published_weights_does_not_take_their_name(
    bundle, small_weights, tmp_path
):
    exported = tmp_path / "model.safetensors"
    write_safetensors(replace(small_weights, origin="published"), exported)
    run("bash", bundle / "setup.sh", "--weights", exported).ok()
    assert example_origin(bundle) == "published"
    assert not published.pickle_path().exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fast"], "unknown option"),
        (["--weights"], "needs a value"),
        (["--weights", "absent.pkl"], "does not exist"),
        (["--weights", "seeded", "--require-weights"], "rules out"),
        (["--mirror", "http://127.0.0.1:9"], "no effect"),
        (["--reference", "--device", "cpu"], "do not apply"),
        (["--keep-torch", "--torch-npu", "2.7.1"], "do not apply"),
        (["--bert", "--weights", "seeded"], "no ProteinBERT weights"),
    ],
)
def test_bad_options(bundle, options, message):
    run("bash", bundle / "setup.sh", "--no-download", *options).refused(message)
