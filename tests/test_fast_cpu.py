"""The faster CPU layers, against the plain ones."""

import copy
import platform
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import proteinbert_pytorch as proteinbert
from helpers import assert_equal_in_fp32, protein
from proteinbert_pytorch.model import Conv
from proteinbert_pytorch.parity.tolerance import TOLERANCES, difference
from proteinbert_pytorch.runtime.fast_cpu import swap
from proteinbert_pytorch.runtime.fast_cpu.convolutions import LookupConv, SpectralConv
from proteinbert_pytorch.runtime.fast_cpu.layers import FusedConv, rounded_up
from proteinbert_pytorch.spec.tokens import tokenize_seqs
from proteinbert_pytorch.training.loop import Trainer
from proteinbert_pytorch.training.recipe import Recipe

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="they are for x86 only")


@given(
    taps=st.sampled_from([7, 9, 15]),
    dilation=st.integers(1, 6),
    n_proteins=st.integers(1, 4),
    length=st.integers(1, 130),
)
@torch.no_grad()
def test_both_faster_convolutions_equal_the_plain_one(taps, dilation, n_proteins, length):
    torch.manual_seed(0)
    conv, seq = Conv(8, 8, taps, dilation=dilation), torch.randn(n_proteins, length, 8)
    assert_equal_in_fp32(SpectralConv(conv)(seq), conv(seq))
    with mock.patch("torch.backends.cpu.get_cpu_capability", return_value="AVX2"):
        assert_equal_in_fp32(SpectralConv(conv)(seq), conv(seq))
    assert_equal_in_fp32(FusedConv(conv, torch.float32)(seq), conv(seq))


@given(taps=st.sampled_from([1, 3, 9]), dilation=st.integers(1, 6), length=st.integers(1, 60))
@torch.no_grad()
def test_the_look_up_equals_the_first_convolution(taps, dilation, length):
    torch.manual_seed(0)
    conv, vectors = Conv(8, 8, taps, dilation=dilation), torch.randn(26, 8)
    seq = vectors[torch.randint(26, (3, length))]
    assert_equal_in_fp32(LookupConv(conv, vectors)(seq), conv(seq))


@torch.no_grad()
def test_tokens_that_the_look_up_could_not_tell_apart_are_convolved(small_model):
    model = copy.deepcopy(small_model)
    model.embedding_seq_input.weight[:, 0] = 1
    tokens = torch.from_numpy(tokenize_seqs([protein(30)], 32)).long()
    assert_equal_in_fp32(swap.faster(model, "fp32").embeddings(tokens), model.embeddings(tokens))


def test_the_layers_for_training_give_the_plain_gradients(small_model):
    tokens = torch.from_numpy(tokenize_seqs([protein(n, n) for n in (5, 30, 61)], 64)).long()

    def gradients(model):
        loss = sum(output.log().mean() for output in model(tokens, seq_len=512))
        return torch.autograd.grad(loss, list(small_model.blocks.parameters()))

    pairs = zip(gradients(swap.faster_to_train(small_model)), gradients(small_model), strict=True)
    for found, expected in pairs:
        assert_equal_in_fp32(found, expected)


def test_the_bf16_layers_are_within_its_tolerance(small_model):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN cannot run bf16 on this CPU")
    tokens = torch.from_numpy(tokenize_seqs([protein(n, n) for n in (5, 30, 61)], 64)).long()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        outputs = swap.faster(small_model, "bf16")(tokens, seq_len=512)
    for found, expected in zip(outputs, small_model(tokens, seq_len=512), strict=True):
        gap = difference(expected.detach().numpy(), found.float().numpy())
        assert gap.within(TOLERANCES["bf16"])


def test_a_cpu_without_bf16_instructions_gets_a_warning(small_model, caplog):
    proteinbert.embed(small_model, [protein(10)], precision="bf16")
    has_instructions = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    assert ("only emulates bf16" in caplog.text) != has_instructions


@pytest.mark.parametrize("n_threads", [1, 2, 3])
def test_only_a_training_step_flushes_subnormals(use_threads, n_threads):
    use_threads(n_threads)
    model, gradients = torch.nn.Linear(1 << 18, 1, bias=False), []  # wide enough for every thread
    model.weight.register_hook(gradients.append)
    inputs = torch.full((1 << 18,), 1e-30)

    def losses(batch, training):
        return ((model.weight * inputs).sum() * 1e-10 for _ in batch)

    def count_subnormals(values):
        return int(values.view(torch.int32).count_nonzero())

    assert count_subnormals(inputs * 1e-10) == len(inputs)
    trainer = Trainer(model, Recipe(head_stage=False).stages(), None, seed=0)
    trainer.train_step(SimpleNamespace(losses=losses), range(3))
    assert list(map(count_subnormals, gradients)) == [0, 0, 0]
    assert count_subnormals(inputs * 1e-10) == len(inputs)


def test_mixed_lengths_come_to_few_shapes_at_little_cost():
    sizes = {n: rounded_up(n, 128) for n in range(2000, 40_000)}
    assert len(set(sizes.values())) < 200  # oneDNN keeps 1,024 kernels, of several kinds
    assert all(n <= size < 1.07 * n for n, size in sizes.items())


@pytest.mark.parametrize("per_residue", [False, True])
def test_long_jobs_take_them_and_give_the_same(small_model, per_residue, monkeypatch):
    seqs, swapped = [protein(n, n) for n in range(1, 700, 9)], []
    state = {name: value.clone() for name, value in small_model.state_dict().items()}
    faster = swap.faster
    monkeypatch.setattr(swap, "faster", lambda *given: swapped.append(1) or faster(*given))

    def embed(seqs):
        return np.vstack(proteinbert.embed(small_model, seqs, layer="all", per_residue=per_residue))

    alone = np.vstack([embed([seq]) for seq in seqs])
    assert not swapped
    assert_equal_in_fp32(embed(seqs), alone)
    assert swapped
    torch.testing.assert_close(small_model.state_dict(), state, rtol=0, atol=0)


def test_narrow_networks_and_small_batches_keep_the_plain_layers(small_model, monkeypatch):
    monkeypatch.setattr(swap, "faster", lambda *_: pytest.fail("they would be slower"))
    seqs = [protein(300, seed) for seed in range(100)]
    assert len(proteinbert.embed(small_model, seqs, batch_tokens=1000)) == len(seqs)
    monkeypatch.setattr(swap, "NARROWEST", 2 * small_model.config.d_seq)
    assert len(proteinbert.embed(small_model, seqs)) == len(seqs)
