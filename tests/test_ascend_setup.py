"""setup.sh on made-up CANN trees."""

import platform
import sys

import pytest
import torch

from helpers import ROOT, copy_bundle, run
from made_up_cann import install_cann, machine, program
from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.deploy import plan
from proteinbert_pytorch.deploy.machine import find_cann
from proteinbert_pytorch.deploy.stacks import choose_stack

HERE = platform.machine()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return copy_bundle(tmp_path_factory.mktemp("ascend") / "bundle")


@pytest.fixture
def dry_run(bundle, tmp_path, monkeypatch):
    """The planner runs here, so that the architecture can be made up."""

    def call(version, arch=HERE, torch_npu="", glibc="2.34", **layout):
        install_cann(tmp_path / "Ascend", version, arch, **layout)
        monkeypatch.setattr(platform, "machine", lambda: arch)
        monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
        monkeypatch.setenv("HOME", str(tmp_path))
        return plan.plan(cann="", torch_npu=torch_npu, device="auto", pack="")["packages"]

    return call


@pytest.mark.parametrize(("arch", "build"), [("aarch64", ""), ("x86_64", "+cpu")])
@pytest.mark.parametrize(
    ("cann", "torch_version", "torch_npu", "numpy"),
    [
        ("8.1.RC1", "2.5.1", "2.5.1", "==1.26.4"),
        ("8.2.RC1.alpha003", "2.5.1", "2.5.1.post1", "==1.26.4"),
        ("8.3.RC1", "2.7.1", "2.7.1", "==1.26.4"),
        ("8.5.0", "2.7.1", "2.7.1.post2", "==1.26.4"),
        ("9.0.1", "2.7.1", "2.7.1.post4", ">=1.26"),
        ("9.1.0", "2.7.1", "2.7.1.post8", ">=1.26"),
    ],
)
def test_huaweis_pairs(dry_run, arch, build, cann, torch_version, torch_npu, numpy):
    packages = dry_run(cann, arch)
    assert packages[:3] == [
        f"torch=={torch_version}{build}",
        f"torch-npu=={torch_npu}",
        f"numpy{numpy}",
    ]
    assert "decorator" in packages


def test_the_known_good_stack(dry_run):
    packages = dry_run("8.3.RC1", "aarch64", "known-good", glibc="2.17")
    assert packages[:3] == ["torch==2.5.1", "torch-npu==2.5.1", "numpy==1.26.4"]


@pytest.mark.parametrize(
    ("cann", "torch_npu", "arch", "python", "glibc"),
    [
        ("8.3.RC1", None, "aarch64", "3.11", "2.28"),
        ("8.3.RC1", "2.8.0", "aarch64", "3.11", "2.28"),
        ("9.0.0", "2.9.0", "x86_64", "3.12", "2.28"),
        ("9.0.0", "2.8.0.post2", "x86_64", "3.12", "2.28"),
        ("8.5.0", "2.7.1.post8", "x86_64", "3.12", "2.28"),  # NumPy 1.26.4 ends there
        ("8.2.RC1", "2.6.0", "x86_64", "3.11", "2.17"),
        ("8.2.RC1", "2.6.0", None, "3.11", "2.28"),
        ("9.1.0", "2.10.0.post6", "aarch64", "3.12", "2.28"),
        ("9.1.0", "2.10.0.post6", "x86_64", "3.11", "2.28"),
        ("9.1.0", "2.7.1.post99", "x86_64", "3.11", "2.28"),
    ],
)
def test_a_stack_allows_only_what_its_wheels_do(cann, torch_npu, arch, python, glibc):
    stack = choose_stack(cann, torch_npu, arch)
    assert (stack.newest_python, stack.glibc) == (python, glibc)


def test_a_newer_minor_version_gets_the_last_known_packages_and_a_warning(dry_run, caplog):
    assert "torch-npu==2.7.1.post8" in dry_run("9.4.0", link=False)
    assert "CANN 9.4.0 is unknown" in caplog.text


@pytest.mark.parametrize(
    ("cann", "options", "message"),
    [
        ("8.0.RC3", {}, "CANN 8.0.RC3 is unknown.*--torch-npu"),
        ("unreadable", {}, "cannot be read|is unknown"),
        ("8.3.RC1", {"torch_npu": "2.1.0"}, "from 2.5.1 on"),
        ("9.1.0", {"torch_npu": "2.14.0"}, "up to 2.13.0"),
        ("8.3.RC1", {"torch_npu": "2.7.0"}, "2.7.0 is unknown"),
        ("8.2.RC1", {"torch_npu": "2.6.0", "arch": "aarch64", "glibc": "2.17"}, "needs glibc 2.28"),
        ("8.3.RC1", {"glibc": "2.17"}, "needs glibc 2.28"),
    ],
)
def test_what_cannot_work_is_refused(dry_run, cann, options, message):
    with pytest.raises(ProteinBertError, match=message):
        dry_run(cann, **options)


def test_the_sourced_cann_wins_and_any_of_its_paths_can_be_named(tmp_path, monkeypatch):
    script = install_cann(tmp_path / "elsewhere", "8.1.RC1", HERE)
    install_cann(tmp_path / "Ascend", "8.5.0", HERE)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert find_cann().version == "8.5.0"
    monkeypatch.setenv("ASCEND_HOME_PATH", str(script.parent / "latest"))
    assert find_cann().set_env == script
    assert {find_cann(str(path)).version for path in (script, *script.parents[:2])} == {"8.1.RC1"}


@pytest.mark.parametrize(
    "script", ["setup.sh", "deploy_toolkit/setup.sh", "scripts/deploy_toolkit/setup.sh"]
)
def test_dry_run_prints_the_plan_and_changes_nothing(bundle, tmp_path, script):
    set_env, before = install_cann(tmp_path / "my cann", "9.0.0", HERE), sorted(bundle.rglob("*"))
    options = [
        "--cann",
        tmp_path / "my cann",
        "--torch-npu=2.10.0",
        "--index-url",
        "http://127.0.0.1:9",
    ]
    result = run("bash", bundle / script, "--dry-run", *options, env=machine(tmp_path)).ok()
    for phrase in ("CANN 9.0.0", str(set_env), "torch-npu==2.10.0", "127.0.0.1:9", "check on: npu"):
        assert phrase in result.out
    assert sorted(bundle.rglob("*")) == before


def test_cards_without_cann_and_cann_for_another_architecture(bundle, tmp_path):
    environment, setup = (
        machine(tmp_path, npu_smi="true"),
        ["bash", bundle / "setup.sh", "--dry-run"],
    )
    run(*setup, env=environment).refused("an NPU needs CANN", "--cann DIR")
    assert "torch==2.13.0" in run(*setup, "--device", "cpu", env=environment).ok().out
    install_cann(tmp_path / "Ascend", "8.3.RC1", "x86_64" if HERE == "aarch64" else "aarch64")
    run(*setup, env=environment).refused(f"this machine is {HERE}")


@pytest.mark.skipif(torch.__version__ < "2.10", reason="the simulated NPU needs a newer torch")
def test_a_whole_run_in_a_conda_environment_ends_with_the_self_check_on_the_npu(tmp_path):
    """pip only records its arguments, and CANN's script is what makes torch_npu importable."""
    bundle, conda = copy_bundle(tmp_path / "my bundle"), tmp_path / "conda env"
    install_cann(tmp_path / "Ascend", "8.3.RC1", HERE, python_path=ROOT / "tests" / "simulated_npu")
    record = f'[[ $2 == pip ]] && echo "$*" >> "{tmp_path}/pip.log" && exit'
    program(conda / "bin", "python", f'{record}\nexec "{sys.executable}" "$@"')
    environment = machine(tmp_path) | {"CONDA_PREFIX": str(conda)}
    environment.pop("LD_LIBRARY_PATH", None)
    options = ["--conda", "--no-download", "--torch-npu", "known-good"]
    result = run("bash", bundle / "setup.sh", *options, env=environment).ok()
    assert "self-check passed on npu:0" in result.err and not (bundle / ".venv").exists()
    assert result.err.index("on npu:0") < result.err.index("libraries: all")
    assert "a training step: loss" in result.err
    assert "torch-npu==2.5.1 numpy==1.26.4" in (tmp_path / "pip.log").read_text()
    shell = 'source "$0/env.sh"; echo "$-" "$ASCEND_OPP_PATH" "$(command -v python)"'
    flags, rest = run("bash", "-euc", shell, bundle, env=environment).ok().out.split(" ", 1)
    assert {"e", "u"} <= set(flags) and "8.3.RC1/opp" in rest and str(conda) in rest
