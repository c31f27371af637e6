"""deploy_toolkit, away from the bundle."""

import os
import shutil
import sys

import h5py

from helpers import ROOT, environment_with_requirements, run


def test_a_kit_installs_converts_embeds_and_fine_tunes_alone(cli, small_pickle, tmp_path):
    assert cli("kit", "--output", tmp_path / "made").ok().json["bytes"] < 2_000_000
    (tmp_path / "server").mkdir()
    kit = (tmp_path / "made").rename(tmp_path / "server" / "my $kit")
    environment_with_requirements(kit / ".venv")
    run("bash", "setup.sh", "--weights", small_pickle, cwd=kit).ok()
    commands = f"""set -e; source env.sh
        proteinbert --version
        python -c 'import proteinbert_pytorch as pb; print(pb.__file__)'
        python convert_weights.py --input {small_pickle} --output weights.pt
        python inference_npu.py --weights weights.pt --output embeddings.h5
        python finetune_npu.py --train examples/synthetic_labelled.csv --task binary \\
            --output run --max-epochs 1 --seq-len 64"""
    assert str(kit / "scripts") in run("bash", "-c", commands, cwd=kit).ok().out
    with h5py.File(kit / "embeddings.h5") as file:
        assert file["gfp"].shape == (24,)
    assert (kit / "run" / "model.pt").exists()


def test_a_folder_with_files_in_it_is_left_alone(cli, tmp_path):
    (tmp_path / "setup.sh").write_text("mine")
    cli("kit", "--output", tmp_path).refused("not an empty folder")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_bare_folder_says_how_to_get_the_full_copy(tmp_path):
    bare = shutil.copytree(ROOT / "deploy_toolkit", tmp_path / "bare")
    (tmp_path / "setup.sh").write_text("echo a stranger's script")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty").ok()
    environment = {"PATH": f"{tmp_path / 'empty' / 'bin'}{os.pathsep}{os.defpath}"}
    scripts = [["python3", path] for path in bare.glob("*.py")]
    assert len(scripts) == 3
    for command in (["bash", bare / "setup.sh"], *scripts):
        run(*command, env=environment).refused("proteinbert kit --output")
