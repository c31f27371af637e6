import re
import shutil
import sys
from importlib.metadata import requires
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from helpers import EXAMPLE, ROOT, copy_bundle, environment_with_requirements, run
from proteinbert_pytorch.cli.main import COMMANDS
from proteinbert_pytorch.deploy.doctor.checks import REQUIRED
from proteinbert_pytorch.deploy.doctor.trial import LIBRARIES
from proteinbert_pytorch.deploy.stacks import NEWEST_TORCH, OLDEST_TORCH, TABLE


def listed_in(name):
    return [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]


def built_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", source / "dist", source).ok()
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *command, cwd=source).ok()
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_installed_outside_the_checkout(package, tmp_path):
    source = copy_bundle(tmp_path / "source")
    programs = environment_with_requirements(tmp_path / "environment")
    run(programs / "pip", "install", "--force-reinstall", "--no-deps", package(source)).ok()
    source.rename(tmp_path / "gone")

    where = "import proteinbert_pytorch; print(proteinbert_pytorch.__file__)"
    assert str(programs.parent) in run(programs / "python", "-c", where, cwd=tmp_path).ok().out
    options = ["--weights", "seeded", "--output", "out.npz"]
    run(programs / "proteinbert", "embed", EXAMPLE, *options, cwd=tmp_path).ok()
    assert np.load(tmp_path / "out.npz")["embeddings"].shape == (5, 512)
    assert list(programs.parent.rglob("official_seeded.npz"))
    if package is built_wheel:  # the bare toolkit, copied by hand, uses the installed package
        bare = shutil.copytree(ROOT / "deploy_toolkit", tmp_path / "server" / "bare")
        run(programs / "python", bare / "inference_npu.py", "--weights", "seeded", cwd=bare).ok()
        assert np.load(bare / "embeddings.npz")["embeddings"].shape == (5, 512)


def test_requirements_and_pyproject_name_the_same_packages():
    pinned = listed_in("requirements.txt")
    assert {re.split("[<>=]", line)[0] for line in pinned} == set(REQUIRED)
    assert {"torch", "numpy", *LIBRARIES} == set(REQUIRED)
    assert f"torch>={OLDEST_TORCH},<={NEWEST_TORCH}" in pinned
    assert listed_in("deploy_toolkit/requirements.txt") == [
        *pinned,
        *TABLE["undeclared"],
    ]
    assert {Requirement(re.sub("^torch.*", "torch", line)) for line in pinned} == {
        Requirement(re.sub("^torch.*", "torch", line))
        for line in requires("proteinbert-pytorch")
        if "extra ==" not in line
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_framework(command):
    result = run(sys.executable, "-X", "importtime", "-m", "proteinbert_pytorch", command, "--help")
    assert "exit status" in result.ok().out
    assert not re.search(r"\| +(torch|numpy)$", result.err, re.MULTILINE)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the validator needs Python 3.11")
def test_the_folder_is_a_valid_skill(tmp_path):
    skill = copy_bundle(tmp_path / "ai-for-science-proteinbert")
    run(Path(sys.executable).with_name("agentskills"), "validate", skill).ok()
