"""Programs written against release 3561908 keep working. tests/released holds its interface."""

import importlib
import inspect
import json
import operator
import pickle
import sys
import tarfile

import numpy as np
import pytest

from helpers import EXAMPLE, ROOT, run, run_official
from proteinbert_pytorch.cli.main import main

RELEASED = ROOT / "tests" / "released"


def released_names():
    modules = {}
    for line in (RELEASED / "names.txt").read_text().splitlines()[1:]:
        if not line.startswith(" "):
            names = modules[line] = []
        else:
            names.append(line.strip())
    return modules


def takes(function, arguments):
    """Whether a call with those arguments, by position or by name, still means the same."""
    by_position, _, by_name = (part.replace(",", " ").split() for part in arguments.partition("*"))
    signature = inspect.signature(function)
    skipped = ["self"] if "self" in signature.parameters else []
    signature.bind(**dict.fromkeys(skipped + by_position + by_name))
    return list(signature.parameters)[len(skipped) :][: len(by_position)] == by_position


def test_every_name_is_at_its_old_path_and_takes_its_old_arguments():
    for path, names in released_names().items():
        if path.startswith("tf_reference"):
            continue
        module = importlib.import_module(f"proteinbert_pytorch.{path}")
        for entry in names:
            name, bracket, arguments = entry.removesuffix(")").partition("(")
            found = operator.attrgetter(name)(module)
            assert not bracket or takes(found, arguments), f"{path}: {entry}"


@pytest.mark.tensorflow
def test_the_tensorflow_sides_names_need_no_torch():
    shared = ("tf_reference", "data.", "weights.", "metrics", "tasks", "embedding_files.writers")
    program = "".join(
        f"import proteinbert_pytorch.{path} as module\n"
        + "".join(f"module.{entry.partition('(')[0]}\n" for entry in names)
        for path, names in released_names().items()
        if path.startswith(shared)
    )
    run_official("-c", program, cwd=ROOT / "scripts").ok()


def test_an_old_path_is_the_new_module_and_opens_old_pickles():
    old = importlib.import_module("proteinbert_pytorch.cli.embed")
    assert old is importlib.import_module("proteinbert_pytorch.cli.commands.embed")
    task = pickle.loads(b"cproteinbert_pytorch.tasks\nTask\n(S'numeric'\ntR.")
    assert task.metric == "Spearman"


@pytest.mark.parametrize(
    "line", (RELEASED / "flags.txt").read_text().splitlines(), ids=lambda line: line.split()[0]
)
def test_every_flag_is_still_offered(line, capsys):
    command, *flags = line.split()
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(flags) <= set(capsys.readouterr().out.replace(",", " ").split())


def test_copies_of_the_released_scripts_run(small_pickle, tmp_path):
    with tarfile.open(RELEASED / "scripts.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    small = ["--weights", str(small_pickle)]
    short = ["--synthetic", "--max-records", "8", "--max-epochs", "1", "--seq-len", "64"]
    jobs = [
        ["deploy_toolkit/convert_weights.py", "--input", str(small_pickle), "--output", "m.pt"],
        ["deploy_toolkit/inference_npu.py", "--weights", "m.pt", "--layer", "all"],
        [
            "deploy_toolkit/finetune_npu.py",
            "--benchmark",
            "synthetic",
            *short[1:],
            *small,
            "--output",
            "run",
        ],
        ["scripts/tools/get_embeddings_npu.py", str(EXAMPLE), *small],
        ["scripts/tools/compare_embeddings.py", "embeddings.npz", "embeddings_npu.npz"],
        ["scripts/tools/debug_layerwise_npu.py", *small],
        ["scripts/demo_scripts/demo1_signalP_npu.py", *short, *small],
        ["scripts/demo_scripts/demo3_attention_npu.py", *small],
    ]
    jobs += [[str(path), "--help"] for path in tmp_path.glob("scripts/*/*.py")]
    runner = ROOT / "tests" / "simulated_npu" / "run_all.py"
    run(sys.executable, runner, json.dumps(jobs), cwd=tmp_path).ok()
    assert np.load(tmp_path / "embeddings.npz")["ids"][0] == "ubiquitin"
