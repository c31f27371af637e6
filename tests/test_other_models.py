"""Keras models unlike ProteinBERT against their PyTorch ports, right and with planted faults."""

import numpy as np
import pytest
import torch
from torch import nn

import ported_models
from helpers import OFFICIAL_SIDE, assert_equal_in_fp32, run_official
from proteinbert_pytorch.tracing import trace_torch

pytestmark = pytest.mark.tensorflow


@pytest.fixture(scope="module")
def keras_side(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    return folder, run_official(OFFICIAL_SIDE / "trace_keras_models.py", cwd=folder).ok().json


@pytest.fixture
def port(keras_side):
    def build(name):
        parts = dict(np.load(keras_side[0] / f"{name}_parts.npz"))
        module = ported_models.PORTS[name](parts).eval()
        module.parts = parts
        return module

    return build


@pytest.fixture
def compared(cli, keras_side, tmp_path):
    def call(name, module, *options, swap=False):
        files = [
            keras_side[0] / f"{name}.npz",
            trace_torch(module, module.inputs, tmp_path / "t.npz"),
        ]
        result = cli("compare", *(files[::-1] if swap else files), "--json", *options)
        assert result.status == (0 if result.json["passed"] else 1)
        return result.json

    return call


def test_trace_keras_needs_no_torch_and_leaves_each_model_as_it_was(keras_side):
    folder, report = keras_side
    assert all(report[name] is True for name in [*ported_models.PORTS, "training"])
    assert not report["imported_torch"] and not (folder / "refused.npz").exists()
    assert "no weights yet" in report["unbuilt"] and "takes a Keras model" in report["function"]


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("name", ported_models.PORTS)
def test_a_right_port_passes_with_no_map(port, compared, name, swap):
    module = port(name)
    given = [
        torch.tensor(x).float() if x.dtype == float else torch.tensor(x) for x in module.inputs
    ]
    with torch.no_grad():
        outputs = module(*given)
    assert_equal_in_fp32(outputs[0] if name == "text" else outputs, module.parts["y0"])
    report = compared(name, module, swap=swap)
    assert report["passed"], report["verdict"]


def test_layers_pair_by_their_weights_and_values(port, compared):
    report = compared("images", port("images"))
    expected = {"stem": "c1", "stem/activation": "relu", "norm": "bn", "leaky": "act"}
    assert expected.items() <= report["pairs"].items()
    assert report["unpaired"] == {"reference": [], "candidate": ["pad"]}
    assert sum(row["stage"] == "weights" for row in report["arrays"]) == 16
    pairs = compared("text", port("text"))["pairs"]
    expected = {"side": "other", "shared": "twice", "shared#2": "twice#2", "block/up": "ff1"}
    assert expected.items() <= pairs.items()


def setting(path, value):
    def plant(module):
        parent, _, name = path.rpartition(".")
        setattr(module.get_submodule(parent), name, value)

    return plant


def changing(path, change):
    def plant(module):
        parameter = module.get_parameter(path)
        parameter.data = change(parameter.data).contiguous()

    return plant


def in_precision(path, dtype):
    def plant(module):
        layer = module.get_submodule(path).to(dtype)
        layer.register_forward_pre_hook(
            lambda _, x: x[0].to(dtype) if x[0].is_floating_point() else x
        )
        layer.register_forward_hook(lambda _, x, y: y.float())

    return plant


def under_autocast(module):
    module.forward = torch.autocast("cpu", torch.bfloat16)(module.forward)


def undilated(module):
    module.c2.dilation, module.c2.padding = (1, 1), (1, 1)


def evenly_padded(module):
    module.pad, module.c1.padding = nn.Identity(), (1, 1)


def unordered_features(module):
    ported_models.load(module.fc1, module.parts, "hidden")


def swapped_heads(module):
    module.mu, module.sigma = module.sigma, module.mu


FAULTS = [
    ("images", setting("bn.eps", 1e-5), "norm", "BatchNorm epsilon"),
    ("images", setting("gelu", nn.GELU("tanh")), "hidden", "tanh GELU"),
    ("images", setting("gelu", nn.SiLU()), "hidden", "other activation"),
    ("images", setting("act.negative_slope", 0.01), "leaky", "other activation"),
    ("images", setting("act3", nn.Identity()), "depth", "other activation"),
    ("images", setting("last", nn.Identity()), "classes", "other activation"),
    ("images", changing("fc2.weight", torch.t), "square", "transposed kernel"),
    ("images", changing("c2.weight", lambda w: w.transpose(0, 1)), "dilated", "transposed kernel"),
    ("images", changing("c1.weight", lambda w: w.transpose(2, 3)), "stem", "transposed kernel"),
    ("images", changing("c2.weight", lambda w: w.flip(2, 3)), "dilated", "flipped kernel"),
    ("images", setting("c3.bias", None), "depth", "missing bias"),
    ("images", changing("fc1.bias", torch.zeros_like), "hidden", "missing bias"),
    ("images", undilated, "dilated", "other dilation"),
    ("images", evenly_padded, "stem", "other padding"),
    ("images", setting("pad", nn.ZeroPad2d((1, 0, 1, 0))), "stem", "other padding"),
    ("images", setting("c2.padding_mode", "reflect"), "dilated", "other padding"),
    ("images", setting("bn.training", True), "norm", "training mode"),
    ("images", setting("dropout.training", True), "drop", "training mode"),
    ("images", lambda m: m.bn.reset_running_stats(), "norm", "missing moving statistics"),
    ("images", unordered_features, "hidden", "other flatten order"),
    ("images", in_precision("c2", torch.float16), "dilated", "reduced-precision convolution"),
    ("images", in_precision("fc1", torch.float16), "hidden", "reduced-precision matmul"),
    ("images", in_precision("bn", torch.bfloat16), "norm", "reduced precision"),
    ("images", in_precision("gelu", torch.float16), "hidden", "reduced precision"),
    ("images", under_autocast, "stem", "reduced-precision convolution"),
    ("images", nn.Module.half, "input", "reduced precision"),
    ("text", setting("ln.eps", 1e-5), "norm", "LayerNorm epsilon"),
    ("text", setting("gelu", ported_models.written_out_tanh_gelu), "block/act", "tanh GELU"),
    ("text", setting("gelu", torch.relu), "block/act", "other activation"),
    ("text", setting("gelu", torch.clone), "block/act", "other activation"),
    ("text", changing("twice.weight", torch.t), "shared", "transposed kernel"),
    ("text", changing("ff1.weight", lambda w: w.T.reshape(9, 6)), "block/up", "transposed kernel"),
    ("text", changing("conv.weight", lambda w: w.flip(2)), "causal", "flipped kernel"),
    ("text", setting("ff2.bias", None), "block/down", "missing bias"),
    ("text", setting("ln.bias", None), "norm", "missing bias"),
    ("text", setting("padding", (1, 2)), "causal", "other padding"),
    ("text", in_precision("table", torch.float16), "embed", "reduced precision"),
    ("text", in_precision("ln", torch.float16), "norm", "reduced precision"),
    ("subclassed", setting("features.3", nn.Identity()), "norm", "other activation"),
    ("subclassed", setting("features.1.eps", 1e-3), "norm", "BatchNorm epsilon"),
    (
        "subclassed",
        setting("features.4", nn.Sequential(nn.Flatten(), nn.Dropout())),
        "features.4.1",
        "training mode",
    ),
]


@pytest.mark.parametrize(("name", "plant", "layer", "fault"), FAULTS)
def test_a_fault_is_found_at_its_layer_and_named(port, compared, name, plant, layer, fault):
    module = port(name)
    plant(module)
    report = compared(name, module)
    assert (report["first_divergence"], report["cause"]) == (layer, fault), report["verdict"]
    if plant is not under_autocast:
        assert {found["layer"].partition("#")[0] for found in report["findings"]} == {layer}
    # Either side may be the reference.
    reverse = compared(name, module, swap=True)
    assert not reverse["passed"] and reverse["cause"] in (fault, None), reverse["verdict"]
    if fault in ("tanh GELU", "missing bias", "training mode"):
        assert (reverse["findings"][0]["side"], reverse["cause"]) == ("reference", fault)


def scaled(path):
    return lambda module: module.get_submodule(path).register_forward_hook(lambda _, x, y: y * 1.01)


@pytest.mark.parametrize(
    ("name", "plant", "layer"),
    [
        ("images", changing("c2.weight", lambda w: w * 1.01), "dilated"),
        ("images", changing("bn.weight", lambda w: w * 1.001), "norm"),
        ("images", setting("pool", nn.MaxPool2d(2)), "pool"),
        ("images", setting("last.dim", 0), "classes"),
        ("images", scaled("fc2"), "classes"),
        ("text", setting("residual", 0), "spread"),
        ("text", changing("table.weight", lambda w: w.roll(1, 0)), "embed"),
        ("text", swapped_heads, "output_0"),
        ("compound", changing("rnn.weight_hh_l0", lambda w: w.roll(5, 0)), "lstm"),
        ("compound", setting("mha.batch_first", False), "attention"),
    ],
)
def test_an_unknown_fault_is_located_but_not_named(port, compared, name, plant, layer):
    module = port(name)
    plant(module)
    report = compared(name, module)
    assert (report["first_divergence"], report["cause"]) == (layer, None), report["verdict"]
    assert "no known fault fits" in report["verdict"]


def test_training_mode_in_keras_is_put_down_to_the_reference(port, compared):
    (found,) = compared("training", port("subclassed"))["findings"]
    assert (found["layer"], found["side"], found["fault"]) == ("norm", "reference", "training mode")


def test_mixed_precision_in_keras_is_put_down_to_the_reference(port, compared):
    report = compared("mixed", port("images"))
    assert (report["first_divergence"], report["cause"]) == (
        "stem",
        "reduced-precision convolution",
    )
    assert {found["side"] for found in report["findings"]} == {"reference"}


def test_half_precision_passes_only_when_its_tolerance_is_asked_for(port, compared):
    assert compared("images", port("images").half(), "--precision", "fp16")["passed"]


def test_a_dropped_layer_is_listed_and_is_the_first_divergence(port, compared):
    module = port("images")
    module.bn = nn.Identity()
    report = compared("images", module)
    assert report["first_divergence"] == "norm" and "norm" in report["unpaired"]["reference"]


def test_a_folded_norm_needs_a_map(port, compared, tmp_path):
    module = port("images")
    module.c2, module.bn = nn.utils.fuse_conv_bn_eval(module.c2, module.bn), nn.Identity()
    assert not compared("images", module)["passed"]
    (tmp_path / "map.yaml").write_text("dilated: null\nnorm: c2\n")
    report = compared("images", module, "--map", tmp_path / "map.yaml")
    assert report["passed"], report["verdict"]
    assert "the map leaves out dilated" in report["notes"]
