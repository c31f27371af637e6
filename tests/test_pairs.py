"""Each pair of scripts, as people run them."""

import shutil
import sys

import pytest

from helpers import ROOT, run, run_official
from proteinbert_pytorch.weights import published

pytestmark = pytest.mark.tensorflow


def run_pair(name, folder, *options):
    """Leaves gpu.log and npu.log in the folder."""
    results = [
        run_official(ROOT / "scripts" / f"{name}_gpu.py", *options, cwd=folder).ok(),
        run(sys.executable, ROOT / "scripts" / f"{name}_npu.py", *options, cwd=folder).ok(),
    ]
    for side, result in zip(("gpu", "npu"), results, strict=True):
        (folder / f"{side}.log").write_text(result.out)
    return results


def test_layerwise_logs_are_identical_at_full_size(cli, tmp_path):
    theirs, ours = run_pair("tools/debug_layerwise", tmp_path, "--weights", "seeded")
    assert theirs.out == ours.out and len(ours.out.splitlines()) == 1 + 5 + 70
    cli("compare", tmp_path / "gpu.log", tmp_path / "npu.log").ok()
    cli("compare", tmp_path / "trace_gpu.npz", tmp_path / "trace_npu.npz").ok()


@pytest.mark.parametrize(
    ("name", "stem", "options"),
    [
        ("tools/get_embeddings", "embeddings", []),
        pytest.param(
            "tools/get_embeddings", "embeddings", ["--per-residue"], marks=pytest.mark.thorough
        ),
        ("demo_scripts/demo3_attention", "attention", []),
    ],
)
def test_with_the_installed_weights(cli, small_pickle, tmp_path, name, stem, options):
    shutil.copy(small_pickle, published.pickle_path())
    run_pair(name, tmp_path, *options)
    cli("compare", tmp_path / "gpu.log", tmp_path / "npu.log").ok()
    cli("compare", tmp_path / f"{stem}_gpu.npz", tmp_path / f"{stem}_npu.npz").ok()
    if stem == "embeddings":
        run_official(ROOT / "scripts" / "tools" / "compare_embeddings.py", cwd=tmp_path).ok()


@pytest.mark.parametrize(
    "name", ["demo1_signalP", pytest.param("demo2_all_benchmarks", marks=pytest.mark.thorough)]
)
def test_training_demos_with_no_data_and_no_network(cli, small_pickle, tmp_path, name):
    options = ["--weights", small_pickle, "--no-download", "--lockstep", "--seq-len", 64]
    _, ours = run_pair(f"demo_scripts/{name}", tmp_path, *options, "--max-epochs", 1)
    assert "== synthetic" in ours.out and "TF\tPyTorch\tdifference" in ours.err
    cli("compare", tmp_path / "gpu.log", tmp_path / "npu.log").ok()
    results = [f"{name[:5]}_{side}.json" for side in ("gpu", "npu")]
    table = [sys.executable, ROOT / "scripts" / "tools" / "compare_demos.py"]
    assert "PASS" in run(*table, *results, cwd=tmp_path).ok().out
    run(*table, *results[::-1], cwd=tmp_path).refused("not the result of a demo's TensorFlow side")
