import os
import tarfile
import zipfile

import h5py
import pytest

from helpers import run
from proteinbert_pytorch.deploy import pack
from proteinbert_pytorch.deploy.stacks import choose_stack


def test_a_pack_installs_and_embeds_with_the_index_switched_off(
    cli, server, small_pickle, tmp_path
):
    cli("pack", "--weights", small_pickle, "--output", tmp_path / "pack.tar").ok()
    with tarfile.open(tmp_path / "pack.tar") as archive:
        archive.extractall(tmp_path / "new folder", filter="data")
    (root,) = (tmp_path / "new folder").iterdir()
    run("sha256sum", "--check", "--quiet", "SHA256SUMS", cwd=root).ok()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    environment |= {"PIP_INDEX_URL": server.url, "PIP_NO_CACHE_DIR": "1", "PIP_COMPILE": "0"}
    run("bash", root / "setup.sh", "--require-weights", env=environment).ok()
    assert server.requests == []
    with h5py.File(root / "outputs" / "example.h5") as file:
        assert file["gfp"].shape == (24,)

    (root / "weights" / "weights.pkl").write_bytes(b"cut")
    run("bash", root / "setup.sh", env=environment).refused("the pack is damaged")


def wheel(folder, name, version, tag="py3-none-any", requires=()):
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as archive:
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += [f"Requires-Dist: {requirement}" for requirement in requires]
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(lines))
        archive.writestr(f"{name}-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}")


def test_wheels_and_their_conditions_are_those_of_the_named_machine(tmp_path, monkeypatch):
    target = pack.Target("aarch64", "3.10", "2.17", choose_stack("8.3.RC1", "known-good"))
    needs = ["cuda; platform_machine == 'x86_64'", "backport; python_version < '3.11'"]
    for tag in ("cp310-cp310-manylinux2014_aarch64", "cp311-cp311-manylinux2014_x86_64"):
        wheel(tmp_path, "torch", "2.5.1", tag, needs)
    wheel(tmp_path, "torch_npu", "2.5.1")
    wheel(tmp_path, "numpy", "1.26.4")
    for name in ["cuda", "backport", "hatchling", "editables", *target.packages[3:]]:
        wheel(tmp_path, name.split("<")[0].replace("-", "_"), "1")
    (tmp_path / "requirements.txt").write_text("")
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": tmp_path, "CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    pack.download_wheels(target, tmp_path / "requirements.txt", tmp_path / "out")
    found = " ".join(path.name for path in (tmp_path / "out").iterdir())
    assert "cp310-manylinux2014_aarch64" in found and "backport" in found
    assert "x86_64" not in found and "cuda" not in found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no weights at"),
        (["--cann", "8.1.RC1", "--python", "3.12"], "from 3.10 to 3.11"),
        (["--cann", "8.3.RC1", "--python", "3.12"], "from 3.10 to 3.11"),
        (["--torch-npu", "2.6.0", "--arch", "aarch64", "--glibc", "2.17"], "--glibc 2.28"),
        (["--torch", "2.10.0", "--arch", "aarch64"], "--torch must be one of 2.13.0"),
        (["--torch", "2.10.0", "--cann", "8.3.RC1"], "does not apply"),
        (["--cann", "7.0"], "is unknown"),
    ],
)
def test_refused_before_any_download(cli, tmp_path, options, message):
    cli("pack", "--output", tmp_path / "p.tar", *options).refused(message)
