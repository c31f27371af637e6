"""How setup.sh makes, keeps and replaces .venv. pip and the checks are stand-ins, for speed."""

import platform
import sys

import pytest

from helpers import copy_bundle, run
from made_up_cann import install_cann, install_record, machine, program

# Every Python starts with this, as its sitecustomize.
STAND_INS = """
import os, signal, sys
from pathlib import Path

arguments, environment = sys.orig_argv[1:], Path(sys.prefix)
if "sys.version_info[:2] <=" in " ".join(arguments):
    if (environment / "too-new").exists() or os.environ.get("TOO_NEW"):
        sys.version_info = (3, 12, 0)
elif arguments[:2] == ["-m", "venv"]:
    import venv
    venv.create(arguments[2], symlinks=True)
    Path(arguments[2], "bin", "pip").touch()
    (packages,) = Path(arguments[2]).glob("lib/*/site-packages")
    (packages / "stand-ins.pth").write_text(str(Path(__file__).parent))  # pip gets no PYTHONPATH
    os._exit(0)
elif arguments[:2] == ["-m", "pip"]:
    with open(Path.home() / "pip.log", "a") as log:
        print(*arguments, file=log)
    if os.environ.get("FAULT") == "killed":
        os.killpg(0, signal.SIGKILL)
    os._exit(os.environ.get("FAULT") == "pip")
elif arguments[:1] == ["-m"]:
    os._exit(os.environ.get("FAULT") == "self-check")
"""
pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="CANN 8.3 needs 3.10 or 3.11")


class Server:
    """A machine with CANN 8.3, whose python3 is that of a vendor's image."""

    def __init__(self, home):
        self.home, self.bundle = home, copy_bundle(home / "my bundle")
        self.venv, self.image = self.bundle / ".venv", home / "image"
        self.environment = machine(home) | {"PYTHONPATH": str(home / "stand-ins")}
        (home / "stand-ins").mkdir()
        (home / "stand-ins" / "sitecustomize.py").write_text(STAND_INS)
        (home / "stand-ins" / "pip.py").touch()
        install_cann(home / "Ascend", "8.3.RC1", platform.machine())
        run(sys.executable, "-m", "venv", self.image, env=self.environment).ok()
        (self.packages,) = self.image.glob("lib/*/site-packages")
        program(home / "bin", "python3", f'exec "{self.image}/bin/python" "$@"')

    def set_up(self, *options, **variables):
        (self.home / "pip.log").write_text("")
        command = ["bash", self.bundle / "setup.sh", "--no-download", "--weights=seeded", *options]
        return run(*command, env=self.environment | variables, start_new_session=True)

    @property
    def asked_of_pip(self):
        return (self.home / "pip.log").read_text().split()

    def give_torch_npu(self, version="2.6.0", numpy="1.26.2", n_cards=1):
        """One that loads only when CANN is sourced."""
        for name, number in {"torch": version, "torch_npu": version, "numpy": numpy}.items():
            install_record(self.packages, name, number)
        (self.packages / "torch" / "__init__.py").touch()
        (self.packages / "torch_npu.py").write_text(
            "import os, types, torch\nos.environ['ASCEND_OPP_PATH']\n"
            f"torch.npu = types.SimpleNamespace(device_count=lambda: {n_cards})"
        )

    def give_unsuitable_venv(self):
        """A whole environment, whose Python has no wheels for this CANN."""
        run(sys.executable, "-m", "venv", self.venv, env=self.environment).ok()
        (self.venv / "too-new").touch()

    def has_old_venv(self):
        return (self.venv / "too-new").exists()

    def environments(self):
        return sorted(path.name for path in self.bundle.glob(".venv*"))


@pytest.fixture
def box(tmp_path):
    return Server(tmp_path)


def test_a_python_without_wheels_is_passed_over(box):
    too_new = program(box.home / "bin", "python3", f'TOO_NEW=1 exec "{sys.executable}" "$@"')
    box.set_up("--python", too_new).refused("needs Python 3.10 to 3.11")
    assert box.environments() == []
    program(box.home / "bin", "python3.11", f'exec "{box.image}/bin/python" "$@"')
    box.set_up().ok()
    assert {"torch-npu==2.7.1", "--prefer-binary"} <= set(box.asked_of_pip)


def test_a_failed_attempt_does_not_block_the_next(box):
    box.set_up(FAULT="pip").refused("pip could not install")
    (box.venv / "half a package").touch()
    box.set_up().ok()
    assert not (box.venv / "half a package").exists()
    (box.venv / "mine").touch()
    box.set_up(FAULT="pip").refused()
    box.set_up().ok()
    assert (box.venv / "mine").exists() and box.environments() == [".venv"]


def test_an_environment_whose_python_is_gone_is_replaced(box):
    (box.venv / "bin").mkdir(parents=True)
    (box.venv / "bin" / "python").symlink_to("/no/such/python")
    box.set_up().ok()
    assert (box.venv / "bin" / "python").exists() and box.environments() == [".venv"]


def test_the_old_environment_lasts_until_the_new_one_has_passed(box):
    box.give_unsuitable_venv()
    box.set_up(FAULT="pip").refused("is back in place")
    assert box.has_old_venv() and box.environments() == [".venv"]
    assert box.set_up(FAULT="killed").status < 0
    box.set_up(FAULT="pip").refused()
    assert box.has_old_venv()
    assert box.set_up(FAULT="self-check").status == 1
    assert (box.bundle / ".venv.before-setup" / "too-new").exists()
    box.set_up().ok()
    assert not box.has_old_venv() and box.environments() == [".venv"]


def test_a_working_torch_npu_is_kept_until_another_is_named(box):
    box.give_torch_npu()
    where = [box.venv / "bin" / "python", "-c", "import torch; print(torch.__file__)"]
    for path in (box.environment["PATH"], f"{box.venv}/bin:{box.environment['PATH']}"):
        assert "keeping torch 2.6.0, torch_npu 2.6.0" in box.set_up(PATH=path).ok().out
        assert {"torch==2.6.0", "numpy==1.26.2", "decorator"} <= set(box.asked_of_pip)
        assert not any("torch-npu" in word or "index" in word for word in box.asked_of_pip)
        assert str(box.packages) in run(*where).ok().out
    box.set_up("--torch-npu", "2.7.1").ok()
    assert "torch-npu==2.7.1" in box.asked_of_pip and "No module named" in run(*where).err
    assert "keeping" not in box.set_up("--dry-run").ok().out
    assert "keeping" in box.set_up("--dry-run", "--keep-torch").ok().out


def test_conda_keeps_it_too_and_only_lifts_a_numpy_that_is_too_old(box):
    box.give_torch_npu(numpy="1.23.5")
    assert "too old to keep" in box.set_up("--conda", CONDA_PREFIX=str(box.image)).ok().err
    assert {"torch==2.6.0", "numpy==1.26.4"} <= set(box.asked_of_pip)
    assert "torch-npu==2.7.1" not in box.asked_of_pip and box.environments() == []
    box.set_up("--conda", "--device", "cpu", CONDA_PREFIX=str(box.image)).ok()
    assert "torch==2.6.0" in box.asked_of_pip


@pytest.mark.parametrize(
    ("fault", "reason"), [({"n_cards": 0}, "sees no card"), ({"version": "2.1.0"}, "needs 2.5.1")]
)
def test_one_that_cannot_serve_is_not_kept(box, fault, reason):
    box.give_torch_npu(**fault)
    result = box.set_up("--dry-run").ok()
    assert reason in result.err and "torch-npu==2.7.1" in result.out
    box.set_up("--keep-torch").refused("cannot be kept", reason)
