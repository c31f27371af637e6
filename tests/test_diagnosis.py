"""Faults planted in a copy of the port, found from traces against the official package."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from helpers import OFFICIAL_SIDE, ROOT, protein, run_official, write_fasta
from proteinbert_pytorch import model as network
from proteinbert_pytorch.parity.array_files import write_arrays
from proteinbert_pytorch.parity.evidence import record_trace
from proteinbert_pytorch.parity.port import Port
from proteinbert_pytorch.sequences.records import open_records

pytestmark = pytest.mark.tensorflow

SEQ_LEN, N_PADDED = 96, 54  # of the one protein


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    write_fasta(folder / "in.fasta", {"p": protein(40)})
    script = ROOT / "scripts" / "tools" / "debug_layerwise_gpu.py"
    run_official(script, "in.fasta", "--weights", "seeded", "--seq-len", SEQ_LEN, cwd=folder).ok()
    return folder


@pytest.fixture(scope="module")
def right_port():
    return Port("seeded", "cpu")


@pytest.fixture
def planted(cli, folder, right_port, tmp_path):
    """Compare the official trace with that of a port in which `plant` has changed one block."""

    def call(plant, block, *options, in_weights=False, swap_files=False):
        port = copy.copy(right_port)
        port._model = copy.deepcopy(right_port._model)
        if not in_weights:
            port.held_arrays = right_port.held_arrays  # as if the arithmetic were at fault
        with torch.no_grad():
            plant(port._model.blocks[block - 1])
        with open_records(folder / "in.fasta") as records:
            write_arrays(record_trace(port, records, SEQ_LEN), tmp_path / "faulty.npz")
        files = [folder / "trace_gpu.npz", tmp_path / "faulty.npz"]
        result = cli("compare", *(files[::-1] if swap_files else files), *options)
        assert result.status == 1
        return result

    return call


def swapped_axes(block):
    block.global_attention.Wv.copy_(block.global_attention.Wv.transpose(1, 2).clone())


def epsilon(block):
    block.seq_merge1_norm.eps = 1e-5


def tanh_gelu(block):
    dense = block.seq_dense
    dense.forward = lambda x: F.gelu(F.linear(x, dense.weight, dense.bias), approximate="tanh")


def transposed_dense(block):
    block.global_dense2.weight.copy_(block.global_dense2.weight.T.clone())


def transposed_conv(block):
    block.wide_conv.weight.copy_(block.wide_conv.weight.transpose(0, 1).clone())


def swapped_layers(block):
    narrow, wide = (copy.deepcopy(c.state_dict()) for c in (block.narrow_conv, block.wide_conv))
    block.narrow_conv.load_state_dict(wide)
    block.wide_conv.load_state_dict(narrow)


def swapped_biases(block):
    block.seq_dense.bias, block.seq_merge2_norm.bias = (
        block.seq_merge2_norm.bias,
        block.seq_dense.bias,
    )


def masked_attention(block):
    def mask(_, inputs):
        glob, seq, counts = inputs
        return glob, seq[:, : SEQ_LEN - N_PADDED], counts[: SEQ_LEN - N_PADDED]

    block.global_attention.register_forward_pre_hook(mask)


def masked_conv(block):
    def mask(_, inputs):
        return inputs[0] * (torch.arange(inputs[0].shape[1]) < SEQ_LEN - N_PADDED)[:, None]

    block.narrow_conv.register_forward_pre_hook(mask)


def conv_in(dtype):
    def plant(block):
        conv = block.narrow_conv.to(dtype)
        conv.forward = lambda x: network.Conv.forward(conv, x.to(dtype)).float()

    return plant


def tf32_conv(block):
    def cut(x):
        return (x.view(torch.int32) & -(1 << 13)).view(torch.float32)

    block.wide_conv.weight.copy_(cut(block.wide_conv.weight))
    block.wide_conv.register_forward_pre_hook(lambda _, inputs: cut(inputs[0]))


WEIGHT_FAULTS = [
    (swapped_axes, "global-attention", "swapped attention axes"),
    (transposed_dense, "global-dense2", "transposed kernel"),
    (transposed_conv, "wide-conv", "transposed kernel"),
    (swapped_layers, "narrow-conv", "arrays out of order"),
    (swapped_biases, "seq-dense", "arrays out of order"),
]
FAULTS = [
    *WEIGHT_FAULTS,
    (epsilon, "seq-merge1-norm", "LayerNorm epsilon"),
    (tanh_gelu, "seq-dense", "tanh GELU"),
    (masked_attention, "global-attention", "masked padding"),
    (masked_conv, "narrow-conv", "masked padding"),
    (conv_in(torch.bfloat16), "narrow-conv", "reduced-precision convolution"),
    (conv_in(torch.float16), "narrow-conv", "reduced-precision convolution"),
    (tf32_conv, "wide-conv", "reduced-precision convolution"),
]


@pytest.mark.parametrize("block", [1, 5])
@pytest.mark.parametrize(("plant", "layer", "fault"), FAULTS)
def test_a_fault_is_found_at_its_layer_and_named(planted, plant, layer, fault, block):
    report = planted(plant, block, "--json").json
    assert (report["first_divergence"], report["cause"]) == (f"{layer}-block{block}", fault)
    # All later layers differ too, but only by what they inherit.
    assert all(found["layer"].endswith(f"block{block}") for found in report["findings"])
    assert {found["side"] for found in report["findings"]} == {"candidate"}


@pytest.mark.parametrize("block", [1, 5])
@pytest.mark.parametrize(("plant", "layer", "fault"), WEIGHT_FAULTS)
def test_a_fault_of_the_converter_is_named_from_the_digests(planted, plant, layer, fault, block):
    report = planted(plant, block, "--json", in_weights=True).json
    assert report["stage"] == "weights"
    assert (report["first_divergence"], report["cause"]) == (f"{layer}-block{block}", fault)


def undilated(block):
    block.wide_conv.dilation, block.wide_conv.padding = (
        block.narrow_conv.dilation,
        block.narrow_conv.padding,
    )


def no_bias(block):
    block.seq_dense.bias.zero_()


def relu(block):
    dense = block.seq_dense
    dense.forward = lambda x: F.relu(F.linear(x, dense.weight, dense.bias))


@pytest.mark.parametrize(
    ("plant", "layer", "fault"),
    [
        (undilated, "wide-conv", "other dilation"),
        (no_bias, "seq-dense", "missing bias"),
        (relu, "seq-dense", "other activation"),
    ],
)
def test_the_faults_of_any_model_are_named_here_too(planted, plant, layer, fault):
    report = planted(plant, 2, "--json").json
    assert (report["first_divergence"], report["cause"]) == (f"{layer}-block2", fault)


def test_tanh_gelu_everywhere_as_on_ascend(planted, monkeypatch, tmp_path):
    monkeypatch.setattr(network, "exact_gelu", lambda x: F.gelu(x, approximate="tanh"))
    text = planted(lambda block: None, 1, "--plot", tmp_path / "errors.svg").out
    assert "first divergence is narrow-conv-block1" in text and "cause: tanh GELU" in text
    drawn = (tmp_path / "errors.svg").read_text("utf-8")  # it has each text in a comment
    assert "<!-- 1e\N{MINUS SIGN}06 -->" in drawn and "$" not in drawn


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_an_unknown_fault_is_located_but_not_named(planted, factor):
    def scale(block):
        block.seq_dense.register_forward_hook(lambda _, inputs, output: output * factor)

    report = planted(scale, 3, "--json").json
    assert (report["first_divergence"], report["cause"]) == ("seq-dense-block3", None)
    assert "no known fault fits" in report["verdict"]
    assert [found["layer"] for found in report["findings"]] == ["seq-dense-block3"]


def test_a_dropped_residual_points_at_the_sum(planted):
    def drop(block):
        block.seq_dense.register_forward_hook(lambda _, given, output: kept.append(output))
        block.seq_merge2_norm.register_forward_pre_hook(lambda _, given: kept[-1])

    kept = []
    text = planted(drop, 3).out
    assert "divergence is seq-merge2-norm-block3" in text and "the sum that feeds it" in text


def test_a_fault_in_the_reference_is_put_down_to_the_reference(planted):
    (found,) = planted(epsilon, 2, "--json", swap_files=True).json["findings"]
    assert (found["side"], found["fault"]) == ("reference", "LayerNorm epsilon")


def test_other_weights_give_no_diagnosis(planted, small_pickle):
    report = planted(epsilon, 2, "--json", "--weights", small_pickle).json
    assert report["findings"] == [] and "pass the traces' weights" in report["notes"][0]


@pytest.mark.thorough
def test_the_right_port_passes_on_five_seeds(cli, folder, tmp_path):
    run_official(OFFICIAL_SIDE / "five_seeds.py", folder / "in.fasta", cwd=tmp_path).ok()
    for seed in range(1, 6):
        ours, weights = tmp_path / "ours.npz", tmp_path / f"{seed}.pkl"
        cli("trace", folder / "in.fasta", "--weights", weights, "--output", ours).ok()
        assert (
            len(cli("compare", tmp_path / f"{seed}.npz", ours, "--json").ok().json["arrays"]) > 215
        )
        weights.unlink()
    report = cli("compare", tmp_path / "1.npz", ours, "--json").json
    assert report["stage"] == "weights" and "different weights" in report["notes"][0]
