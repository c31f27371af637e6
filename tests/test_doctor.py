import os
import platform
import sys

import torch

from helpers import EXAMPLE, ROOT, run
from made_up_cann import install_cann, machine
from proteinbert_pytorch.deploy.doctor import ascend
from proteinbert_pytorch.deploy.machine import find_cann
from proteinbert_pytorch.runtime import host
from proteinbert_pytorch.weights import published

PROTEINBERT = [sys.executable, "-m", "proteinbert_pytorch"]


def problems(result):
    found = {c["name"]: c for c in result.json["checks"] if c["status"] == "problem"}
    assert all(check["fix"] for check in found.values()) and result.status == bool(found)
    return {name: check["detail"] for name, check in found.items()}


def test_a_sound_machine(cli):
    result = cli("doctor", "--json", "--weights", "seeded")
    assert problems(result) == {}
    assert [c["status"] for c in result.json["checks"][-5:]] == ["ok"] * 5


def test_every_problem_at_once_even_if_torch_crashes(tmp_path):
    install_cann(tmp_path / "Ascend", "8.3.RC1", platform.machine())
    environment = machine(tmp_path, npu_smi="echo 'dcmi initialize failed. ret is -8005'; exit 1")
    (tmp_path / "torch.py").write_text("import os\nos.abort()\n")
    published.pickle_path().write_text("<html>")
    environment |= {
        "PYTHONPATH": str(tmp_path),
        "ASCEND_RT_VISIBLE_DEVICES": "",
        "MY_TOKEN": "hush",
    }
    result = run(*PROTEINBERT, "doctor", "--json", env=environment)
    expected = {"driver", "visible devices", "CANN environment", "torch_npu", "published file"}
    assert set(problems(result)) == {*expected, "torch"}
    assert "another container" in result.out and "hush" not in result.out


def test_with_no_packages_at_all(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path).ok()
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "scripts")}
    found = problems(
        run(tmp_path / "bin" / "python", *PROTEINBERT[1:], "doctor", "--json", env=environment)
    )
    assert "numpy" in found["packages"] and "No module named 'torch'" in found["torch"]


def test_versions_and_permissions(tmp_path, monkeypatch):
    install_cann(tmp_path, "8.1.RC1", platform.machine())
    versions = {"torch": "2.6.0", "torch-npu": "2.7.1", "numpy": "2.1.0"}
    monkeypatch.setattr(ascend, "installed_version", versions.get)
    monkeypatch.setattr(host, "DEVICES", tmp_path)
    (tmp_path / "davinci0").symlink_to("absent")  # which not even root can open
    found = {c.name: c for c in ascend.check_ascend(find_cann(str(tmp_path)))}
    assert "needs torch 2.7.1, not 2.6.0" in found["torch_npu"].detail
    assert "goes with 2.5.1" in found["pairing"].detail
    assert found["NumPy"].fix == "pip install numpy==1.26.4"
    assert "decorator" in found["CANN's packages"].detail
    assert "HwHiAiUser" in found["permissions"].fix


def test_the_real_torch_npu_without_cann(small_pickle, tmp_path):
    wheel = f"torch-npu=={torch.__version__.split('+')[0].split('.post')[0]}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "-t",
        tmp_path / "site",
        wheel,
    ).ok()
    environment = machine(tmp_path, npu_smi="echo 'Version: 24.1.0'")
    environment["PYTHONPATH"] = str(tmp_path / "site")
    environment.pop("TORCH_DEVICE_BACKEND_AUTOLOAD", None)
    assert run(sys.executable, "-c", "import torch", env=environment).status == 1

    found = problems(run(*PROTEINBERT, "doctor", "--json", env=environment))
    assert "none is sourced" in found["CANN"] and "libhccl.so" in found["device"]
    embed = [
        *PROTEINBERT,
        "embed",
        EXAMPLE,
        "--weights",
        small_pickle,
        "--output",
        tmp_path / "o.h5",
    ]
    run(*embed, env=environment).refused("torch_npu, which does not load")
    run(*embed, "--device", "cpu", env=environment).ok()
