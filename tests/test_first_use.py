"""What a process must get right before it opens a device."""

import os
import re
import sys

import pytest

from helpers import EXAMPLE, ROOT, run
from proteinbert_pytorch.runtime import host

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


@pytest.fixture
def python_with_torch_npu(tmp_path):
    """Runs a program beside a torch_npu that torch loads by itself, as it does the real one."""

    def call(torch_npu, program, **variables):
        (tmp_path / "torch_npu.py").write_text(f"{torch_npu}\ndef start(): pass\n")
        (about := tmp_path / "torch_npu-1.dist-info").mkdir()
        (about / "METADATA").write_text("Name: torch_npu\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:start\n")
        inherited = {name: value for name, value in os.environ.items() if name != AUTOLOAD}
        environment = inherited | {"PYTHONPATH": str(tmp_path), **variables}
        return run(sys.executable, "-c", program, env=environment)

    return call


def test_the_python_api_works_on_the_cpu_where_cann_is_not_sourced(
    python_with_torch_npu, small_pickle
):
    program = f"""
import proteinbert_pytorch as pb, torch
print(pb.embed(pb.load({str(small_pickle)!r}, device="cpu"), ["MKV"]).shape)"""
    assert "(1, 24)" in python_with_torch_npu("raise ImportError('libhccl.so')", program).ok().out


def test_with_cann_torch_still_loads_torch_npu_but_after_scikit_learns_threads(
    python_with_torch_npu, tmp_path
):
    (tmp_path / "libhccl.so").touch()
    shown = "print('scikit_learn.libs/libgomp' in open('/proc/self/maps').read())"
    program = "import proteinbert_pytorch, torch"
    assert python_with_torch_npu(shown, program, LD_LIBRARY_PATH=str(tmp_path)).ok().out == "True\n"


def test_a_command_loads_scikit_learn_before_torch_npu(python_with_torch_npu):
    shown = "import sys; raise ImportError('sklearn' in sys.modules and 'pyarrow' in sys.modules)"
    program = "from proteinbert_pytorch.cli.main import main; main(['selfcheck', '--device=npu'])"
    assert "does not load (True)" in python_with_torch_npu(shown, program).err


def test_each_npu_scripts_example_sources_env_sh():
    for script in ROOT.glob("scripts/[dt][eo][mo]*/*_npu.py"):
        assert re.search(r"source env.sh\n +python scripts/", script.read_text()), script


def test_an_nvidia_card_that_torch_cannot_use_is_not_passed_over_in_silence(
    cli, small_pickle, tmp_path, monkeypatch
):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(host, "DEVICES", tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    embed = "embed", EXAMPLE, "--weights", small_pickle, "--output", tmp_path / "o.npz"
    cli(*embed).warned("has an NVIDIA card", "Going on with the CPU")
    assert "NVIDIA" not in cli(*embed, "--device", "cpu").ok().err
