"""The check of stacks.json against the real wheels must be able to fail."""

import os
import sys
from dataclasses import replace

import pytest
import requests

import resolve_stacks
from helpers import ROOT, run
from hollow_index import HollowIndex
from proteinbert_pytorch.deploy.pack import Target
from proteinbert_pytorch.deploy.stacks import TABLE, choose_stack


@pytest.fixture(scope="module")
def index():
    return HollowIndex(resolve_stacks.DEFAULT_INDEX)


def test_every_pair_has_its_wheels_listed_and_is_resolved_on_both_architectures():
    found = {
        (t.stack.torch_npu, t.arch) for t in resolve_stacks.targets(also_paired=True) if t.stack
    }
    paired = {name for names in TABLE["also_paired"].values() for name in names}
    paired |= {row["torch_npu"] for row in TABLE["stacks"]}
    assert paired <= set(TABLE["torch_npu_wheels"])
    assert found == {(name, arch) for name in paired for arch in ("aarch64", "x86_64")}


def test_a_promise_without_a_wheel_is_found(index, monkeypatch):
    assert list(resolve_stacks.missing_wheels(index)) == []
    monkeypatch.setitem(TABLE["torch_npu_wheels"]["2.6.0"]["aarch64"], "glibc", "2.17")
    monkeypatch.setitem(TABLE["torch_npu_wheels"]["2.8.0"]["x86_64"], "newest_python", "3.12")
    assert [wheel.split(", glibc")[0] for wheel in resolve_stacks.missing_wheels(index)] == [
        "torch_npu 2.6.0, aarch64, Python 3.10",
        "torch_npu 2.6.0, aarch64, Python 3.11",
        "torch_npu 2.8.0, x86_64, Python 3.12",
    ]


def test_the_stand_in_for_the_cpu_build_is_offered_only_where_it_is_asked_for(index, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with index.serving() as url:
        real, stand_in = (requests.get(f"{url}/x86_64/3.11/{b}/torch/") for b in ("pypi", "cpu"))
    assert "torch-2.7.1-" in real.text and "+cpu" not in real.text
    assert "torch-2.7.1+cpu-" in stand_in.text


@pytest.mark.thorough
def test_pip_rejects_a_row_that_allows_too_new_a_python(index):
    stack = replace(choose_stack("8.3.RC1"), newest_python="3.12")
    with index.serving() as url:
        complaint = resolve_stacks.resolve(Target("aarch64", "3.12", "2.28", stack), url)
    assert "No matching distribution found for torch-npu==2.7.1" in complaint


@pytest.mark.thorough
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26.4 has no wheel")
def test_the_pyarrow_that_pip_picks_imports_beside_canns_numpy(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", tmp_path]
    run(*install, "-c", ROOT / "requirements.txt", "numpy==1.26.4", "pyarrow").ok()
    program = "import numpy, pyarrow.parquet; print(numpy.__version__, pyarrow.__file__)"
    found = run(sys.executable, "-c", program, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert found.ok().out.startswith(f"1.26.4 {tmp_path}")
