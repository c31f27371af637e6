"""BERT from transformers, converted and run by Google's own code."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
import torch

from helpers import OFFICIAL_SIDE, ROOT, Result, assert_equal_in_fp32, run, run_official

pytestmark = pytest.mark.tensorflow

CONVERT = ROOT / "scripts" / "tools" / "convert_bert_to_tensorflow.py"
GPU, NPU = (ROOT / "scripts" / "demo_scripts" / f"demo4_bert_{x}.py" for x in ("gpu", "npu"))
VOCABULARY = (
    "[PAD] [UNK] [CLS] [SEP] [MASK] jim Jim henson was a puppet ##eer [ ] café cafe".split()
)
TEXTS = ["--text", "Jim café [MASK]", "--second-text", "a puppeteer"]
FIRST_BLOCK = "bert/encoder/layer_0"
REFUSED = {
    "roberta": "this is a roberta model",
    "relative": "relative_key positions",
    "shallow": "describes a BERT without encoder.layer.1",
    "deep": "they lack encoder.layer.2",
    "wide": "against config.json",
    "cut": "cut off",
    "no_vocabulary": "neither vocab.txt nor tokenizer.json",
}


def save_models(folder):
    """Save one tiny BERT in each way that the converter reads, and in some that it refuses."""
    import transformers
    from safetensors.torch import load_file, save_file

    torch.manual_seed(0)
    sizes = {"hidden_size": 12, "num_attention_heads": 3, "intermediate_size": 20}
    config = transformers.BertConfig(
        vocab_size=16, num_hidden_layers=2, max_position_embeddings=14, **sizes
    )
    model = transformers.BertForPreTraining(config).eval()
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    tokens = {token: n for n, token in enumerate(VOCABULARY)}
    model.bert.save_pretrained(folder / "tiny-bert")
    transformers.BertTokenizer(vocab=tokens).save_pretrained(folder / "tiny-bert")

    def copy(name, **changes):
        path = shutil.copytree(folder / "tiny-bert", folder / name) / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
        return folder / name / "model.safetensors"

    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array.clone()
        for name, array in model.state_dict().items()
    }
    save_file(old, copy("old"))
    (folder / "old" / "vocab.txt").write_bytes("\r\n".join(VOCABULARY).encode())
    arrays = load_file(folder / "tiny-bert" / "model.safetensors")
    query = "encoder.layer.1.attention.self.query.weight"
    save_file(arrays | {query: arrays[query].T.contiguous()}, copy("transposed"))
    copy("roberta", model_type="roberta")
    copy("relative", position_embedding_type="relative_key")
    copy("shallow", num_hidden_layers=1)
    copy("deep", num_hidden_layers=3)
    copy("wide", intermediate_size=24)
    os.truncate(copy("cut"), 999)
    model.bert.save_pretrained(folder / "no_vocabulary")

    config.hidden_act = "gelu_new"
    cased = transformers.BertForMaskedLM(config).to(torch.bfloat16)  # it has no pooler
    cased.save_pretrained(folder / "cased", max_shard_size=3000)
    transformers.BertTokenizer(vocab=tokens, do_lower_case=False).save_pretrained(folder / "cased")
    return model.bert


def run_scripts(python, jobs, folder, **options):
    listed = json.dumps({name: list(map(str, job)) for name, job in jobs.items()})
    results = python(OFFICIAL_SIDE / "run_scripts.py", listed, cwd=folder, **options).ok().json
    return {name: Result(*result) for name, result in results.items()}


def run_torch(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def run_beside_the_simulator(*arguments, **options):
    """transformers imports this function wherever it finds torch_npu. BERT does not call it."""
    program = (
        "import runpy, sys, torch_npu; torch_npu.npu_fusion_attention = None; del sys.argv[0];"
        "runpy.run_path(sys.argv[0])"
    )
    return run_torch("-c", program, *arguments, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bert")


@pytest.fixture(scope="module")
def model(folder):
    return save_models(folder)


@pytest.fixture(scope="module")
def google(model, folder):
    names = ["tiny-bert", "old", "cased", *REFUSED]
    jobs = {name: [CONVERT, "--input", name, "--output", f"{name}_tf"] for name in names}
    (folder / "old_tf").mkdir()
    jobs["again"] = [CONVERT, "--input", "cased", "--output", "tiny-bert_tf"]
    jobs["demo"] = [GPU, "--model", "tiny-bert_tf", "--output", "google.npz"]
    jobs["cased demo"] = [GPU, "--model", "cased_tf", *TEXTS, "--output", "cased_google.npz"]
    jobs["long"] = [GPU, "--model", "tiny-bert_tf", "--text", "a " * 13]
    jobs["unconverted"] = [GPU, "--model", "tiny-bert"]
    return run_scripts(run_official, jobs, folder)


@pytest.fixture(scope="module")
def ours(model, folder):
    """The simulated NPU computes F.gelu by tanh, as Ascend does."""
    jobs = {
        "erf": ["--model", "tiny-bert"],
        "tanh": ["--model", "old", "--gelu", "tanh"],
        "transposed": ["--model", "transposed", "--gelu", "tanh"],
        "cased": ["--model", "cased", *TEXTS],
        "roberta": ["--model", "roberta"],
        "deep": ["--model", "deep"],
    }
    jobs = {name: [*job, "--device", "cpu"] for name, job in jobs.items()}
    if hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"):
        for form in ("erf", "tanh"):
            jobs[f"npu {form}"] = ["--model", "tiny-bert", "--gelu", form, "--device", "npu"]
    jobs = {name: [NPU, *job, "--output", f"{name}.npz"] for name, job in jobs.items()}
    simulator = {**os.environ, "PYTHONPATH": str(ROOT / "tests" / "simulated_npu")}
    return run_scripts(run_beside_the_simulator, jobs, folder, env=simulator)


@pytest.fixture
def compared(cli, folder, google, ours):
    return lambda *names: cli("compare", *(folder / f"{n}.npz" for n in names), "--json").json


def output_of(path, name):
    with np.load(path) as trace:
        return trace[json.loads(str(trace["model"]))["outputs"][name]]


def test_it_writes_what_googles_code_loads(google, folder):
    report = google["tiny-bert"].ok().json
    assert (report["variables"], report["left_out"]) == (5 + 2 * 16 + 2, [])
    assert "GELU by erf" in report["warnings"][0]
    assert sorted(path.name for path in (folder / "tiny-bert_tf").iterdir()) == [
        "bert_config.json",
        "tiny_bert.ckpt.data-00000-of-00001",
        "tiny_bert.ckpt.index",
        "vocab.txt",
    ]
    assert (folder / "tiny-bert_tf" / "vocab.txt").read_text("utf-8").splitlines() == VOCABULARY


def test_old_names_a_prefix_and_heads_give_the_same_checkpoint(google, folder):
    left_out = google["old"].ok().json["left_out"]
    assert "cls.seq_relationship.weight" in left_out
    assert all(name.startswith("cls.") for name in left_out)
    for pattern in ("*.data-*", "vocab.txt"):
        old, new = (next((folder / name).glob(pattern)) for name in ("old_tf", "tiny-bert_tf"))
        assert old.read_bytes() == new.read_bytes()


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_leaves_nothing_behind(google, folder, name):
    google[name].refused(REFUSED[name])
    assert not list(folder.glob(f"*{name}_tf*"))


def test_other_refusals(google, ours):
    google["again"].refused("is not an empty folder")
    google["long"].refused("15 tokens, and this model takes 14")
    google["unconverted"].refused("no bert_config.json")
    ours["roberta"].refused("roberta")
    ours["deep"].refused("they lack encoder.layer.2")
    run_torch(GPU, "--model", "any").refused("setup.sh --bert", ".venv-tf/bin/python")


def test_with_tanh_both_sides_print_the_same_and_pass(google, ours, compared):
    assert google["demo"].ok().out == ours["tanh"].ok().out
    assert "input_ids: 2 5 7 8 9 10 11 3 0 0 0 0\n" in ours["tanh"].out
    report = compared("google", "tanh")
    assert report["passed"] and report["unpaired"] == {"reference": [], "candidate": []}
    stages = [row["stage"] for row in report["arrays"]]
    counts = [stages.count(stage) for stage in ("inputs", "weights", "layers", "outputs")]
    assert counts == [3, 39, 4 + 2 * 9 + 2, 2]


def test_with_erf_the_first_gelu_is_named_and_the_pooled_mse_is_given(model, compared, folder):
    report = compared("google", "erf")
    assert report["first_divergence"] == f"{FIRST_BLOCK}/intermediate/dense"
    assert (report["cause"], report["findings"][0]["side"]) == ("tanh GELU", "reference")
    ids = torch.tensor([[2, 5, 7, 8, 9, 10, 11, 3, 0, 0, 0, 0]])
    pooled = model(ids, ids > 0).pooler_output.detach().numpy()
    assert_equal_in_fp32(output_of(folder / "erf.npz", "pooled_output"), pooled)
    mse = np.mean((output_of(folder / "google.npz", "pooled_output") - pooled) ** 2)
    (note,) = (note for note in report["notes"] if "MSE of pooled_output" in note)
    assert float(note.split()[-1]) == pytest.approx(mse, rel=0.05)


def test_a_transposed_square_kernel_is_named(compared):
    report = compared("google", "transposed")
    assert report["first_divergence"] == "bert/encoder/layer_1/attention/self/query"
    assert (report["stage"], report["cause"]) == ("weights", "transposed kernel")


def test_a_cased_model_in_bf16_shards_without_a_pooler(google, ours, compared):
    assert "no pooler" in google["cased"].ok().json["warnings"][0]
    assert google["cased demo"].ok().out == ours["cased"].ok().out
    assert "input_ids: 2 6 14 12 1 13 3 9 10 11 3 0\n" in ours["cased"].out
    assert "segment_ids: 0 0 0 0 0 0 0 1 1 1 1 0\n" in ours["cased"].out
    assert compared("cased_google", "cased")["passed"]


@pytest.mark.parametrize("form", ["erf", "tanh"])
def test_the_simulated_npu_computes_the_form_that_is_asked_for(ours, compared, form):
    if f"npu {form}" not in ours:
        pytest.skip("this torch cannot register a device from Python")
    assert "device: npu:0" in ours[f"npu {form}"].ok().err
    assert compared(form, f"npu {form}")["passed"]


@pytest.mark.thorough
def test_the_real_bert_base_uncased(cli, tmp_path):
    """The ids, the pooled values and the MSE are those of the published notebook."""
    name = "google-bert/bert-base-uncased"
    jobs = {"convert": [CONVERT, "--input", name, "--output", "tf"], "demo": [GPU, "--model", "tf"]}
    google = run_scripts(run_official, jobs, tmp_path)
    options = ["--model", name, "--device", "cpu"]
    jobs = {f: [NPU, *options, "--gelu", f, "--output", f"{f}.npz"] for f in ("erf", "tanh")}
    ours = run_scripts(run_torch, jobs, tmp_path)
    assert google["convert"].ok().json["variables"] == 199
    assert (tmp_path / "tf" / "bert_base_uncased.ckpt.index").exists()
    assert google["demo"].ok().out == ours["tanh"].ok().out
    assert "101 3958 27227 2001 1037 13997 11510 102 0 0 0 0\n" in ours["erf"].ok().out
    for file, published in {
        "bert_gpu.npz": [-0.8742865, -0.40621698, -0.10585472, 0.444904, 0.1825743],
        "erf.npz": [-0.876663, -0.41088238, -0.12200808, 0.44941, 0.19445966],
    }.items():
        assert_equal_in_fp32(output_of(tmp_path / file, "pooled_output")[0, :5], published)

    cli("compare", tmp_path / "bert_gpu.npz", tmp_path / "tanh.npz").ok()
    report = cli("compare", tmp_path / "bert_gpu.npz", tmp_path / "erf.npz", "--json").json
    assert report["first_divergence"] == f"{FIRST_BLOCK}/intermediate/dense"
    assert report["cause"] == "tanh GELU"
    assert report["arrays"][-1]["mse"] == pytest.approx(2.7155e-5, rel=0.01)
    shutil.rmtree(tmp_path)  # it holds 1.7 GB
