"""Everything that takes a device, on a simulated `npu`, against the same on the CPU."""

import json
import os
import sys
import zipfile

import numpy as np
import pytest
import torch
import yaml

import toy_tasks
from helpers import (
    EXAMPLE,
    ROOT,
    SMALL,
    TEST_ALL,
    assert_equal_in_fp32,
    interrupt_after,
    protein,
    run,
    write_fasta,
)
from proteinbert_pytorch.cli.main import COMMANDS

pytestmark = pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot register a device from Python",
)

SIMULATOR = ROOT / "tests" / "simulated_npu"
PROTEINBERT = [sys.executable, "-m", "proteinbert_pytorch"]
TASKS = list(toy_tasks.LABELLERS) if TEST_ALL else toy_tasks.SLOW_TEST_TASKS
TRAINING = ["--seq-len", "128", "--max-epochs", "1", "--batch-size", "8"]


def on_npu(*command, cwd=None, **variables):
    return run(*command, cwd=cwd, env={**os.environ, "PYTHONPATH": str(SIMULATOR), **variables})


def jobs(weights, tables):
    small = ["--weights", weights]
    listed = [
        ["proteinbert", "selfcheck"],
        ["proteinbert", "embed", EXAMPLE, *small, "--output", "embed.npz", "--per-residue"],
        ["proteinbert", "embed", tables / "long.fasta", *small, "--output", "long.npz"],
        ["proteinbert", "trace", EXAMPLE, *small, "--output", "trace.npz"],
        ["proteinbert", "attention", EXAMPLE, *small, "--output", "attention.npz"],
        [ROOT / "deploy_toolkit" / "inference_npu.py", *small],
        [
            ROOT / "deploy_toolkit" / "finetune_npu.py",
            *small,
            "--benchmark",
            "synthetic",
            *TRAINING,
            "--max-records",
            "8",
            "--output",
            "dropped",
        ],
    ]
    for script in sorted((ROOT / "scripts").glob("[dt]*[s]/*_npu.py")):
        if "bert" in script.name:
            continue  # test_bert.py runs it there
        is_training = script.name.startswith(("demo1", "demo2"))
        capped = ["--synthetic", "--lockstep", "--max-records", "16", *TRAINING]
        listed.append([script, *small, *capped * is_training])
    for kind, per_residue in TASKS:
        name = f"{kind}{int(per_residue)}"
        table, model = tables / f"{name}.csv", ["--weights", f"{name}/model.pt"]
        task = ["--task", kind, *["--per-residue"] * per_residue, "--dropout", "0"]
        listed += [
            [
                "proteinbert",
                "finetune",
                "--train",
                table,
                *task,
                *small,
                *TRAINING,
                "--output",
                name,
            ],
            ["proteinbert", "predict", table, *model, "--output", f"{name}.csv"],
            ["proteinbert", "evaluate", table, *model],
        ]
    scan = [tables / "short.fasta", "--weights", "numeric0/model.pt", "--output", "scan.csv"]
    pretrain = [EXAMPLE, *small, *TRAINING, "--steps-per-epoch", "2", "--output", "pretrained"]
    embed = [EXAMPLE, "--weights", "pretrained/model.pt", "--output", "pretrained.npz"]
    listed += [["proteinbert", "scan", *scan], ["proteinbert", "pretrain", *pretrain]]
    listed += [["proteinbert", "embed", *embed]]
    probe = ["--train", tables / "numeric0.csv", "--task", "numeric", "--recipe", "probe-first"]
    listed += [["proteinbert", "finetune", *probe, *small, *TRAINING, "--output", "probe"]]
    zero_shot = [tables / "short.fasta", *small, "--zero-shot", "--output", "zero_shot.csv"]
    listed += [["proteinbert", "scan", *zero_shot]]
    return [list(map(str, job)) for job in listed]


@pytest.fixture(scope="module")
def ran(tmp_path_factory, small_pickle):
    folder = tmp_path_factory.mktemp("devices")
    write_fasta(folder / "long.fasta", {"long": protein(1500)})
    write_fasta(folder / "short.fasta", {"short": protein(4)})
    for kind, per_residue in TASKS:
        rows = toy_tasks.labelled(kind, per_residue, 18, 1)
        toy_tasks.write_table(folder / f"{kind}{int(per_residue)}.csv", *rows)
    listed = jobs(small_pickle, folder)
    command = sys.executable, SIMULATOR / "run_all.py", json.dumps(listed)
    for name in ("cpu", "npu"):
        (folder / name).mkdir()
    run(*command, cwd=folder / "cpu").ok()
    result = on_npu(*command, cwd=folder / "npu", SIMULATED_REPORT=str(folder / "report")).ok()
    assert result.err.count("device: npu:0") == len(listed) and "device: cpu" not in result.err
    return folder, listed


def test_no_command_or_script_is_left_out(ran):
    programs = {job[1] if job[0] == "proteinbert" else job[0].rpartition("/")[2] for job in ran[1]}
    without_device = {"download", "convert", "export", "compare", "kit", "pack"}
    scripts = {p.name for p in [*ROOT.glob("scripts/*/*_npu.py"), *ROOT.glob("deploy*/*_npu.py")]}
    assert programs == (set(COMMANDS) - without_device - {"doctor"}) | scripts - {
        "demo4_bert_npu.py"
    }


def test_arrays_and_predictions_are_equal_in_fp32(cli, ran):
    folder, _ = ran
    files = [path.name for pattern in ("*.npz", "*.csv") for path in (folder / "cpu").glob(pattern)]
    assert len(files) >= 8 + len(TASKS)
    for name in files:
        cli("compare", folder / "cpu" / name, folder / "npu" / name).ok()
    for name in ("demo1_npu.json", "demo2_npu.json"):
        runs = [json.loads((folder / side / name).read_text()) for side in ("npu", "cpu")]
        assert_equal_in_fp32(*([s[1] for s in r["benchmarks"]["synthetic"]["steps"]] for r in runs))


def test_every_operator_is_in_torch_npu_or_is_a_generic_composite(ran, tmp_path):
    wheel = ["--python-version=3.11", "--platform=manylinux2014_aarch64", "torch-npu==2.5.1"]
    run(sys.executable, "-m", "pip", "download", "--no-deps", "-d", tmp_path, *wheel).ok()
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        table = yaml.safe_load(
            archive.read("torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml")
        )
    entries = (entry["func"] if isinstance(entry, dict) else entry for entry in table["supported"])
    native = {entry.partition("(")[0] for entry in entries}
    assert "erf" in native and "repeat_interleave.Tensor" not in native

    def is_composite(name):
        keys = ("CompositeExplicitAutograd", "CompositeImplicitAutograd")
        return any(torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", k) for k in keys)

    used = set(json.loads((ran[0] / "report").read_text())["operators"])
    assert {"erf", "convolution_backward"} <= used
    assert [name for name in sorted(used - native) if not is_composite(name)] == []


@pytest.mark.parametrize(
    "sabotage",
    [
        "model.exact_gelu = torch.nn.functional.gelu",
        "model._switch_off_rounding = lambda _: model._switch_off_compiler(torch.npu) or []",
    ],
)
def test_plain_gelu_or_hf32_would_fail_the_gate(sabotage):
    program = f"""
import sys, torch, torch_npu
from proteinbert_pytorch import model
from proteinbert_pytorch.cli.main import main
{sabotage}
sys.exit(main(["selfcheck"]))"""
    result = on_npu(sys.executable, "-c", program)
    assert (result.status, result.json["device"], result.json["passed"]) == (1, "npu:0", False)
    assert result.json["first_differing_layer"] in ("dense-global-input", "seq-merge1-norm-block1")


def test_a_model_that_the_caller_moves_is_exact_and_the_traps_are_real(small_pickle, tmp_path):
    program = f"""
import numpy, pytest, torch, torch_npu
from proteinbert_pytorch.convert_weights import convert_tf_to_pytorch
model, n = convert_tf_to_pytorch({str(small_pickle)!r})
tokens, annotations = torch.arange(26)[None], torch.ones(1, n)
before = model(tokens, annotations)[1].detach()
after = model.to("npu:0")(tokens.to("npu:0"), annotations.to("npu:0"))[1]
numpy.save("both.npy", torch.stack([after.cpu(), before]).detach())
with pytest.raises(RuntimeError, match="on cpu"):
    model(tokens.to("npu:0"), annotations)
with pytest.raises(TypeError, match="float64"):
    after.double()"""
    on_npu(sys.executable, "-c", program, cwd=tmp_path).ok()
    assert_equal_in_fp32(*np.load(tmp_path / "both.npy"))


def test_few_shapes_and_halving_when_memory_runs_out(cli, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(n, n) for n in range(1, 250, 4)})
    embed = ["embed", fasta, "--weights", small_pickle, "--output"]
    cli(*embed, tmp_path / "cpu.npz").ok()
    on_npu(*PROTEINBERT, *embed, tmp_path / "a.npz", SIMULATED_REPORT=str(tmp_path / "r")).ok()
    assert len(json.loads((tmp_path / "r").read_text())["shapes"]) == 2 * 2  # lengths by blocks
    halved = on_npu(*PROTEINBERT, *embed, tmp_path / "b.npz", SIMULATED_MOST_ROWS="4").ok()
    assert "out of memory at 8 proteins" in halved.err  # the last size before one that fits
    cli("compare", tmp_path / "cpu.npz", tmp_path / "b.npz").ok()
    on_npu(*PROTEINBERT, *embed, tmp_path / "c.npz", SIMULATED_MOST_ROWS="0").refused("one protein")


def test_an_old_chip_has_no_bf16_and_a_second_card_is_missing(small_pickle, tmp_path):
    embed = [
        *PROTEINBERT,
        "embed",
        EXAMPLE,
        "--weights",
        small_pickle,
        "--output",
        tmp_path / "o.npz",
    ]
    result = on_npu(*embed, "--precision", "bf16", SIMULATED_CHIP="Ascend910A")
    result.refused("npu:0 has no bf16")
    on_npu(*embed, "--device", "npu:1").refused("sees 1 npu devices")


def test_a_chip_without_fp32_is_named_checked_and_stamped_as_fp16(
    cli, small_pickle, numeric_model, tmp_path
):
    small, model = ["--weights", small_pickle], ["--weights", numeric_model]
    wide = write_fasta(tmp_path / "wide.fasta", {"wide": protein(7000)})
    table = toy_tasks.write_table(tmp_path / "t.csv", *toy_tasks.labelled("numeric", False, 18, 1))
    tune = ["finetune", "--train", table, "--task", "numeric", *small, *TRAINING]
    commands = [
        ["selfcheck"],
        ["embed", wide, *small, "--per-residue", "--output", "wide.npz"],
        ["trace", EXAMPLE, *small, "--output", "trace.npz"],
        ["attention", EXAMPLE, *small, "--output", "attention.npz"],
        ["predict", table, *model, "--output", "p.csv"],
        ["evaluate", table, *model, "--json"],
        ["scan", table, *small, "--zero-shot", "--output", "s.csv"],
        ["pretrain", EXAMPLE, *small, *TRAINING, "--steps-per-epoch", "1", "--output", "pre"],
        [*tune, "--final-epochs", "0", "--output", "run"],
    ]
    listed = json.dumps([["proteinbert", *map(str, command)] for command in commands])
    program = sys.executable, SIMULATOR / "run_all.py", listed
    on_npu(*program, cwd=tmp_path, SIMULATED_CHIP="Ascend310P3").ok()
    reports = [json.loads((tmp_path / f"{n}.log").read_text()) for n in range(len(commands))]
    for report in reports:
        assert report["precision"] == "fp16"
        assert "Ascend310P3 cannot compute products in fp32" in " ".join(report["warnings"])
    assert 5e-5 < reports[0]["worst"]["per_protein"]["relative_l2"] < 1e-2
    for name in ("wide", "trace", "attention"):
        assert np.load(tmp_path / f"{name}.npz")["precision"] == "fp16"
    cli("embed", wide, *small, "--per-residue", "--output", tmp_path / "cpu.npz").ok()
    assert "equal in fp16" in cli("compare", tmp_path / "cpu.npz", tmp_path / "wide.npz").ok().out


def test_a_resumed_run_says_that_it_will_not_repeat_exactly(train, monkeypatch, tmp_path):
    interrupt_after(monkeypatch, 1)
    assert train("--final-epochs", 0).status == 130
    resume = *PROTEINBERT, "finetune", "--output", tmp_path / "run", "--resume"
    on_npu(*resume).warned("npu:0 adds up gradients in no fixed order")


def test_the_device_is_waited_for_once_a_window_and_once_a_step(cli, small_pickle, tmp_path):
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(n, n) for n in range(1, 250, 4)})
    embed = ["embed", str(fasta), "--weights", str(small_pickle), "--mean-pool", "--output"]
    program = f"""
import json, numpy, torch, torch_npu
from proteinbert_pytorch import finetune
from proteinbert_pytorch.cli.main import main
from proteinbert_pytorch.convert_weights import read_weights
from proteinbert_pytorch.datasets.benchmarks import load_benchmark
from proteinbert_pytorch.runtime.device import select_device
from proteinbert_pytorch.training.recipe import Recipe
from proteinbert_pytorch.training.supervised import Supervised

def counted(work):
    before = torch_npu.traffic.copy()
    work()
    return dict(torch_npu.traffic - before)

device, splits = select_device("npu"), load_benchmark("synthetic").capped(24, seed=0)
recipe = Recipe(head_stage=False, batch_size=8)
model, trainer = finetune.prepare(read_weights({str(small_pickle)!r}), splits, recipe, device)
objective = Supervised(model, splits, recipe, recipe.stages()[0])
first, second, _ = objective.training_batches(numpy.random.RandomState(0))
trainer.train_step(objective, first)
step = counted(lambda: trainer.train_step(objective, second))
embedding = counted(lambda: main({embed!r} + ["npu.npz", "--batch-tokens", "1024"]))
json.dump([step, embedding, len(list(model.parameters()))], open("counts", "w"))"""
    on_npu(sys.executable, "-c", program, cwd=tmp_path, SIMULATED_NPU_GELU="exact").ok()
    step, embedding, n_parameters = json.loads((tmp_path / "counts").read_text())
    assert (step["waits"], step["uploads"], step["downloads"]) == (1, 2, 1)
    assert (embedding["waits"], embedding["downloads"]) == (1, 1)
    assert embedding["uploads"] == n_parameters - 2 + 1  # the weights with no head, and the tokens
    assert embedding["downloaded_bytes"] == 63 * SMALL.d_seq * 4  # no residue's own vector
    assert embedding["npu_gelu"] > 100  # elsewhere it fails its trial, and the results stay exact
    cli(*embed, tmp_path / "cpu.npz").ok()
    cli("compare", tmp_path / "cpu.npz", tmp_path / "npu.npz").ok()


def test_doctor_runs_its_trial_there():
    checks = {c["name"]: c for c in on_npu(*PROTEINBERT, "doctor", "--json").json["checks"]}
    assert checks["device"]["detail"] == "npu:0 (Ascend910B3)"
    assert checks["parity"]["status"] == checks["training"]["status"] == "ok"
