"""`trace_torch`, the replay of each kind of layer, and what `compare` does with traces and maps."""

import copy
import json
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from helpers import ROOT, run
from proteinbert_pytorch.errors import ProteinBertError, ProteinBertWarning
from proteinbert_pytorch.parity.activations import identify
from proteinbert_pytorch.parity.compare import compare
from proteinbert_pytorch.parity.operations import Operation, Variant, compute
from proteinbert_pytorch.tracing import trace_torch

X = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = [nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4), nn.LayerNorm(4)]
    return nn.Sequential(*layers, nn.Linear(4, 2)).eval()


@pytest.fixture
def traces(tmp_path):
    def call(reference, candidate, x=X):
        return trace_torch(reference, X, tmp_path / "a.npz"), trace_torch(
            candidate, x, tmp_path / "b.npz"
        )

    return call


def test_a_trace_holds_inputs_weights_and_each_layer_in_order(model, tmp_path):
    trace = np.load(trace_torch(model, X, tmp_path / "t.npz"))
    assert (trace["format"], trace["format_version"]) == ("proteinbert-model-trace", 1)
    contents = json.loads(str(trace["model"]))
    kinds = ["dense", "activation", "dense", "layer_norm", "dense"]
    assert [(s["name"], s["kind"]) for s in contents["steps"]] == list(
        zip("01234", kinds, strict=True)
    )
    assert contents["steps"][3]["settings"]["epsilon"] == 1e-5
    np.testing.assert_array_equal(trace[contents["inputs"]["input"]], X)
    np.testing.assert_array_equal(trace["weights/0/kernel"], model[0].weight.detach().T)
    with torch.no_grad():  # the ReLU works in place, and must not reach the first output
        np.testing.assert_array_equal(trace["layers/0"], model[0](torch.tensor(X)))
        np.testing.assert_array_equal(trace[contents["outputs"]["output"]], model(torch.tensor(X)))


def test_the_module_its_input_and_the_random_state_stay_as_they_were(tmp_path):
    module = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), nn.Dropout())
    x, state, random = torch.tensor(X), copy.deepcopy(module.state_dict()), torch.get_rng_state()
    with pytest.warns(ProteinBertWarning, match="1 ran in training mode"):
        trace_torch(module, x, tmp_path / "t.npz")
    with pytest.raises(RuntimeError):
        trace_torch(module, x[:, :3], tmp_path / "failed.npz")
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert np.array_equal(x, X) and torch.equal(torch.get_rng_state(), random)
    assert module.training and torch.is_grad_enabled()
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    assert [path.name for path in tmp_path.iterdir()] == ["t.npz"]


@pytest.mark.parametrize(
    ("module", "inputs", "name", "message"),
    [
        (len, X, "t.npz", "takes a torch.nn.Module"),
        (nn.LazyLinear(2), X, "t.npz", "no weights yet"),
        (nn.DataParallel(nn.ReLU()), X, "t.npz", "pass the plain module"),
        (nn.ReLU(), "text", "t.npz", "hold no array"),
        (nn.ReLU(), X, "t.txt", "must end in .npz"),
    ],
)
def test_what_cannot_be_traced_is_refused(module, inputs, name, message, tmp_path):
    with pytest.raises(ProteinBertError, match=message):
        trace_torch(module, inputs, tmp_path / name)


@given(st.data())
def test_the_replayed_convolution_is_torchs(data):
    rank, groups = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 2))
    per_axis = st.lists(st.integers(1, 3), min_size=rank, max_size=rank)
    taps, strides, dilation, padding = (data.draw(per_axis) for _ in range(4))
    random = np.random.default_rng(0)
    x, kernel = random.normal(size=(2, 4, *[7] * rank)), random.normal(size=(6, 4 // groups, *taps))
    convolve = getattr(F, f"conv{rank}d")
    expected = convolve(
        torch.tensor(x), torch.tensor(kernel), None, strides, padding, dilation, groups
    )
    settings = {"strides": strides, "dilation": dilation, "groups": groups}
    settings["padding"] = [[n, n] for n in padding]
    conv = Operation("conv", settings, {"kernel": np.moveaxis(kernel, (0, 1), (-1, -2))})
    found = compute(conv, np.moveaxis(x, 1, -1), Variant())
    np.testing.assert_allclose(np.moveaxis(found, -1, 1), expected, atol=1e-12)


def test_activations_are_known_by_their_values():
    names = "relu relu6 gelu tanh sigmoid silu elu selu softplus softsign mish hardtanh hardswish"
    functions = {name: getattr(F, name) for name in [*names.split(), "hardsigmoid"]}
    functions["gelu_tanh"], functions["leaky_relu(0.3)"] = nn.GELU("tanh"), nn.LeakyReLU(0.3)
    functions["softmax"], functions["log_softmax"] = nn.Softmax(-1), nn.LogSoftmax(-1)
    functions["elu(0.5)"], functions[None] = nn.ELU(0.5), torch.sin
    x = torch.linspace(-7, 7, 90).reshape(9, 10)
    assert [identify(x.numpy(), f(x).numpy()) for f in functions.values()] == list(functions)


def test_one_wrong_weight_that_no_output_shows_fails(tmp_path):
    table = nn.Embedding(500, 8).eval()
    other = copy.deepcopy(table)
    other.weight.data[499, 0] += 1e-3
    files = [
        trace_torch(m, np.arange(5), tmp_path / f"{n}.npz") for n, m in enumerate((table, other))
    ]
    assert compare(*files).first_failure.name == "embedding/embeddings"


def test_layers_that_hold_each_others_weights(model, traces):
    other = nn.Sequential(nn.Identity(), *(model[n] for n in (2, 1, 0, 3, 4)))
    verdict = compare(*traces(model, other))
    assert (verdict.first_divergence, verdict.cause.fault) == ("0", "arrays out of order")


def test_relu6_is_not_blamed_for_what_it_inherits(traces):
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU6())
    other = copy.deepcopy(model)
    model[0].bias.data[:], other[0].bias.data[:] = 1, 9
    assert [found.layer for found in compare(*traces(model, other)).findings] == ["0"]


def test_other_inputs_fail_first_and_get_no_diagnosis(model, traces):
    verdict = compare(*traces(model, model, X[::-1]))
    assert verdict.first_failure.stage == "inputs" and not verdict.findings


def test_inputs_of_zero_are_doubted(model, tmp_path):
    files = [trace_torch(model, 0 * X, tmp_path / name) for name in ("a.npz", "b.npz")]
    with pytest.warns(ProteinBertWarning, match="all zero"):
        compare(*files)


def test_it_never_passes_on_too_little(model, traces):
    files = traces(model, model)
    assert compare(*files).passed
    assert "no output" in compare(*files, map={"output": None}).first_failure.problem
    assert "no layer" in compare(*files, map=dict.fromkeys("0234")).first_failure.problem
    verdict = compare(*traces(model, nn.Sequential(*model, nn.Linear(2, 2))))
    assert verdict.first_divergence == "5" and verdict.unpaired["candidate"] == ["5"]


def test_only_and_plot_on_traces(cli, model, traces, tmp_path):
    other = copy.deepcopy(model)
    other[3].eps = 1e-2
    files = traces(model, other)
    cli("compare", *files, "--only", "[012]").ok()
    cli("compare", *files, "--only", "nothing").refused("matches nothing")
    cli("compare", *files, "--weights", "seeded").refused("ProteinBERT traces only")
    result = cli("compare", *files, "--plot", tmp_path / "errors.svg")
    assert result.status == 1 and "epsilon is 0.01, where the original has 1e-05" in result.out
    assert "FAIL at 3: LayerNorm epsilon" in (tmp_path / "errors.svg").read_text("utf-8")


def test_unusable_traces(cli, model, traces, tmp_path):
    whole, _ = traces(model, model)
    arrays, bad = dict(np.load(whole)), tmp_path / "bad.npz"
    for contents, phrase in (
        ({name: a for name, a in arrays.items() if name != "layers/2"}, "damaged trace"),
        (arrays | {"model": "[]"}, "damaged trace"),
        (arrays | {"format_version": 2}, "format version 2"),
        ({"layers/2": X}, "only one side is a trace"),
    ):
        np.savez(bad, **contents)
        cli("compare", whole, bad).refused(phrase)


def test_the_diagnosis_needs_only_numpy(model, traces, tmp_path):
    other = copy.deepcopy(model)
    other[1] = nn.Tanh()
    (tmp_path / "path").mkdir()
    for folder in np.__path__[0], f"{np.__path__[0]}.libs":
        (tmp_path / "path" / folder.rpartition("/")[2]).symlink_to(folder)
    script = ROOT / "scripts" / "tools" / "compare_embeddings.py"
    command = [sys.executable, "-S", script, *traces(model, other), "--json"]
    result = run(*command, cwd=tmp_path, env={"PYTHONPATH": "path"})
    assert result.json["cause"] == "other activation", result.err


@pytest.fixture
def mapped(cli, tmp_path):
    np.savez(tmp_path / "a.npz", **{"0.10": X, "no": -X, "extra": X})
    np.savez(tmp_path / "b.npz", **{"1.0": -X, "层": X})

    def call(text):
        (tmp_path / "map.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli(
            "compare", tmp_path / "a.npz", tmp_path / "b.npz", "--map", tmp_path / "map.yaml"
        )

    return call


def test_a_map_renames_plain_arrays_and_its_names_stay_text(mapped):
    assert "leaves out extra" in mapped("\ufeff0.10: 层\r\nno: 1.0  # why\r\nextra: null").ok().out
    assert mapped("0.10: 1.0\nno: 层\nextra: null").status == 1


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "must hold one"),
        ("- no", "must hold one"),
        ("no: [1.0", "is not YAML"),
        (b"no: \xe9", "is not YAML in UTF-8"),
        ("extra:", "line 1"),
        ("no: 1.0\nno: 层", "a second time"),
        ("no: 层\n0.10: 层", "twice"),
        ("层: no", "not in the reference"),
        ("no: other", "not in the candidate"),
        ("other: null", "not in either side"),
    ],
)
def test_a_bad_map_is_refused(mapped, text, phrase):
    mapped(text).refused(phrase)


def test_a_map_cannot_pair_a_layer_with_an_input(model, traces):
    with pytest.raises(ProteinBertError, match="pairs the layer 0 with the input"):
        compare(*traces(model, model), map={"0": "input"})
