"""Which torch set-up picks for made-up NVIDIA cards, and for an old glibc."""

import json
import platform

import pytest

from helpers import copy_bundle, run
from made_up_cann import machine, nvidia_smi
from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.deploy import nvidia
from proteinbert_pytorch.deploy.plan import plan
from proteinbert_pytorch.runtime import host


@pytest.fixture
def plan_for(tmp_path, monkeypatch):
    def call(*cards, arch="x86_64", glibc="2.34", device="auto", packed=None):
        for name in ("HOME", "PATH"):
            monkeypatch.setenv(name, machine(tmp_path)[name])
        nvidia_smi(tmp_path, *cards or ["No devices were found"])
        monkeypatch.setattr(host, "DEVICES", tmp_path)
        monkeypatch.setattr(platform, "machine", lambda: arch)
        monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
        pack = tmp_path / "pack.json"
        pack.write_text(json.dumps({"arch": arch, "python": "3.11", **(packed or {})}))
        chosen = plan(cann="", torch_npu="", device=device, pack=str(pack) if packed else "")
        return chosen["packages"][0], chosen["device"]

    return call


@pytest.mark.parametrize(
    ("cards", "torch"),
    [
        (["H100, 580.65.06, 9.0"], "2.13.0"),
        (["A100, 550.54.15, 8.0"], "2.10.0"),
        (["V100, 580.65.06, 7.0"], "2.10.0"),
        (["GTX 1080, 535.104.05, 6.1"], "2.7.1"),
        (["A100, 535.104.05"], "2.10.0"),
        (["A100, 580.65.06, 8.0", "P100, 580.65.06, 6.0"], "2.7.1"),
        (["P400, 580.65.06, 6.1", "RTX 5090, 580.65.06, 12.0"], "2.13.0"),
    ],
)
def test_the_newest_torch_that_runs_the_cards_is_checked_on_them(plan_for, cards, torch):
    assert plan_for(*cards) == (f"torch==={torch}", "cuda")


def test_without_nvidia_smi_the_drivers_own_files_tell(plan_for, tmp_path, monkeypatch):
    assert plan_for() == ("torch==2.13.0", "auto")
    (tmp_path / "nvidia0").touch()
    (tmp_path / "version").write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03")
    monkeypatch.setattr(nvidia, "DRIVER_RECORD", tmp_path / "version")
    assert plan_for() == ("torch===2.10.0", "cuda")


@pytest.mark.parametrize(
    ("card", "arch"),
    [
        ("A100, 470.57.02", "x86_64"),
        ("K80, 535.1, 3.7", "x86_64"),
        ("GH200, 550.1, 9.0", "aarch64"),
    ],
)
def test_a_card_that_no_torch_runs_is_refused_until_the_cpu_is_asked_for(plan_for, card, arch):
    with pytest.raises(ProteinBertError, match=r"(?s)no torch.*needs driver 580.*--device cpu"):
        plan_for(card, arch=arch)
    assert plan_for(card, arch=arch, device="cpu") == ("torch==2.13.0", "cpu")


@pytest.mark.parametrize(("arch", "torch"), [("x86_64", "2.6.0"), ("aarch64", "2.5.1")])
def test_an_old_glibc_gets_a_torch_that_has_a_wheel_for_it(plan_for, arch, torch):
    assert plan_for(arch=arch, glibc="2.17") == (f"torch=={torch}", "auto")


def test_a_pack_must_fit_the_card_and_the_glibc(plan_for):
    version_1 = {"packages": ["torch==2.13.0"], "torch_npu": None}
    assert plan_for("A100, 580.65, 8.0", packed=version_1) == ("torch==2.13.0", "cuda")
    with pytest.raises(ProteinBertError, match=r"--torch 2\.10\.0"):
        plan_for("A100, 550.54, 8.0", packed=version_1)
    with pytest.raises(ProteinBertError, match=r"needs glibc 2\.34"):
        plan_for(glibc="2.28", packed=version_1 | {"glibc": "2.34"})


def test_an_ascend_pack_sets_up_on_the_cpu_without_cann_as_its_message_says(plan_for):
    packed = {"packages": ["torch==2.7.1+cpu", "torch-npu==2.7.1"], "torch_npu": "2.7.1"}
    with pytest.raises(ProteinBertError, match="`--device cpu` sets up without it"):
        plan_for(packed=packed)
    assert plan_for(packed=packed, device="cpu") == ("torch==2.7.1+cpu", "cpu")


def test_setup_follows_the_plan(tmp_path):
    environment, bundle = machine(tmp_path), copy_bundle(tmp_path / "bundle")
    nvidia_smi(tmp_path, "H100, 580.65.06, 9.0")
    out = run("bash", bundle / "setup.sh", "--dry-run", env=environment).ok().out
    assert "H100 (driver 580.65.06" in out and "Self-check on: cuda" in out
