import json
import os
import platform
import socket
import sys

import pytest
import torch

from helpers import EXAMPLE, ROOT, run
from made_up_cann import install_cann, install_record, machine, nvidia_smi
from proteinbert_pytorch.deploy.doctor import ascend
from proteinbert_pytorch.deploy.doctor.nvidia import check_nvidia
from proteinbert_pytorch.deploy.doctor.redaction import redact
from proteinbert_pytorch.deploy.machine import find_cann
from proteinbert_pytorch.deploy.nvidia import Card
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
    assert [c["status"] for c in result.json["checks"][-6:]] == ["ok"] * 6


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
    doctor = ["doctor", "--json", "--report", tmp_path / "report.json"]
    found = problems(run(tmp_path / "bin" / "python", *PROTEINBERT[1:], *doctor, env=environment))
    assert json.loads((tmp_path / "report.json").read_text())["versions"]["torch"] is None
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


@pytest.mark.parametrize(
    ("cuda", "status"), [("13.0", "problem"), ("12.8", "problem"), (None, "ok")]
)
def test_any_cuda_build_is_spotted_beside_torch_npu(tmp_path, monkeypatch, cuda, status):
    install_record(tmp_path, "torch", "2.13.0", cuda=cuda)
    install_record(tmp_path, "torch_npu", "2.13.0")
    monkeypatch.syspath_prepend(tmp_path)
    assert {c.name: c.status for c in ascend.check_ascend(None)}["torch_npu"] == status


@pytest.mark.parametrize(
    ("version", "cuda", "driver", "capability", "complaint"),
    [
        ("2.13.0+cpu", None, "580.65", "8.0", "has no CUDA"),
        ("2.13.0", "13.0", "550.54", "8.0", "needs driver 580"),
        ("2.12.0", "13.0", "550.54", "8.0", "needs driver 580"),
        ("2.13.0", "13.0", "580.65", "7.0", "compute capability"),
        ("2.13.0+cu126", "12.6", "550.54", "7.0", None),
    ],
)
def test_a_torch_that_cannot_run_the_nvidia_card(
    tmp_path, monkeypatch, version, cuda, driver, capability, complaint
):
    install_record(tmp_path, "torch", version, cuda=cuda)
    monkeypatch.syspath_prepend(tmp_path)
    check = check_nvidia([Card("Tesla", driver, capability)])
    assert check.status == ("problem" if complaint else "ok") and (complaint or "") in check.detail


def test_with_an_nvidia_card_the_trial_does_not_pass_on_the_cpu(tmp_path):
    environment = machine(tmp_path) | {"CUDA_VISIBLE_DEVICES": ""}
    nvidia_smi(tmp_path, "Tesla K80, 470.57, 3.7")
    found = problems(run(*PROTEINBERT, "doctor", "--json", env=environment))
    assert "Tesla K80" in found["NVIDIA"] and "cuda:0 is not available" in found["device"]


NPU_SMI = """cat <<END
| npu-smi 24.1.rc2     Version: 24.1.rc2 |
| NPU   Name   | Health | Power(W) |
| 0     910B3  | OK     | 93.5     |
END"""


def test_the_report_is_written_when_torch_crashes_and_gives_nothing_away(tmp_path):
    home = tmp_path / "Ada Quill"
    install_cann(home / "Ascend", "8.3.RC1", platform.machine())
    private = ["aquill", socket.gethostname(), "hf_9x8y7z", "MQIFVKTLTGKTITLEVEPS"]
    said = f"{' '.join(private)} https://me:hunter2@lab.example/x in {home}/a /data/bob/libx.so"
    (home / "torch.py").write_text(f"import os, sys\nprint({said!r}, file=sys.stderr)\nos.abort()")
    environment = machine(home, npu_smi=NPU_SMI)
    environment |= {"PYTHONPATH": str(home), "USER": "aquill", "HF_TOKEN": "hf_9x8y7z"}
    result = run(*PROTEINBERT, "doctor", "--report", tmp_path / "r.json", env=environment)
    assert result.status == 1 and said in result.out
    text = (tmp_path / "r.json").read_text()
    for word in [*private, "hunter2", "lab.example", "Quill", "bob", str(tmp_path), sys.prefix]:
        assert word not in text
    report = json.loads(text)
    assert (report["format"], report["format_version"]) == ("proteinbert-doctor-report", 1)
    assert (report["driver"], report["chip"]) == ("24.1.rc2", "910B3")
    assert report["versions"]["cann"] == "8.3.RC1" and not report["passed"]
    crash = next(check for check in report["checks"] if check["name"] == "torch")
    assert crash["status"] == "problem" and "libx.so" in crash["detail"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/usr/local/Ascend/lib64/libhccl.so: not found", None),
        ("cannot open /dev/davinci0; npu:0 (Ascend910B3), torch 2.7.1+cpu", None),
        ("in /home/bob", "in <home>"),
        ("'/scratch/bob/lab/x.so'", "'<folder>/x.so'"),
        ("api_key=abc123 from 10.2.3.4", "api_key=<secret> from <address>"),
        ("Authorization: Bearer abc123", "Authorization: <secret> <secret>"),
    ],
)
def test_redaction_keeps_what_helps(text, expected):
    assert redact(text) == (expected or text)


def test_a_report_that_cannot_be_written_is_refused_first(cli, tmp_path):
    assert cli("doctor", "--report", tmp_path / "absent" / "r.json").refused("not exist").out == ""


def on_simulated_npu(tmp_path, faults, chip):
    """Returns the report. `faults` is code that runs when torch_npu has loaded."""
    simulated = (ROOT / "tests" / "simulated_npu" / "torch_npu" / "__init__.py").read_text()
    (tmp_path / "torch_npu.py").write_text(f"{simulated}\n{faults}")
    environment = machine(tmp_path) | {"PYTHONPATH": str(tmp_path), "SIMULATED_CHIP": chip}
    run(*PROTEINBERT, "doctor", "--device=npu", "--report", tmp_path / "r.json", env=environment)
    report = json.loads((tmp_path / "r.json").read_text())
    return report | {check["name"]: check for check in report["checks"]}


needs_simulated_npu = pytest.mark.skipif(torch.__version__ < "2.10", reason="needs a newer torch")
NO_ROOM = """
import sys
class NoRoom:
    def find_spec(self, name, *_):
        if name == "sklearn.metrics":
            raise ImportError("libgomp.so.1: cannot allocate memory in static TLS block")
sys.meta_path.insert(0, NoRoom())
"""
FP16_PRODUCTS = """
def _misbehave(operator, args, kwargs):
    if operator in (aten.convolution.default, aten.mm.default, aten.bmm.default):
        args[:2] = [operand.half().float() for operand in args[:2]]
"""
WRONG_ERF = """
def _misbehave(operator, args, kwargs):
    if operator is aten.erf.default:
        args[0] = args[0] * 1.05
"""


@needs_simulated_npu
@pytest.mark.thorough
def test_a_library_that_fails_after_torch_npu_and_the_first_layer_that_differs(tmp_path):
    report = on_simulated_npu(tmp_path, NO_ROOM + WRONG_ERF, "Ascend910B3")
    assert "scikit-learn does not load" in report["libraries"]["detail"]
    assert "LD_PRELOAD" in report["libraries"]["detail"]
    assert report["parity"]["status"] == "problem"
    assert report["first_differing_layer"] == "dense-global-input"  # the first with a GELU


@needs_simulated_npu
@pytest.mark.thorough
def test_a_chip_without_fp32_is_named_and_passes_at_its_own_tolerance(tmp_path):
    report = on_simulated_npu(tmp_path, FP16_PRODUCTS, "Ascend910ProB")
    assert (report["chip"], report["computed_precision"]) == ("Ascend910ProB", "fp16")
    statuses = [report[name]["status"] for name in ("device", "parity", "training")]
    assert statuses == ["warning", "ok", "ok"]
    assert float(report["parity"]["detail"].split()[-1]) > 5e-5  # so fp32's would have failed
