import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from helpers import SMALL, protein
from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.convert_weights import build_model
from proteinbert_pytorch.inference import tokenize_seqs
from proteinbert_pytorch.model import ProteinBERT, erf_gelu, exact_gelu
from proteinbert_pytorch.runtime.device import select_device
from proteinbert_pytorch.spec.architecture import ModelConfig, layers
from proteinbert_pytorch.weights.seeded import seeded_weights


def tokens_of(seqs, seq_len):
    return torch.from_numpy(tokenize_seqs(seqs, seq_len)).long()


def test_default_size_is_the_published_one():
    assert sum(p.numel() for p in ProteinBERT().parameters()) == 15_981_321


@given(
    lengths=st.lists(st.integers(0, 30), min_size=1, max_size=3),
    spare=st.integers(0, 9),
    padding=st.integers(0, 140),
    n_blocks=st.integers(1, 3),
    kernel_size=st.integers(1, 9),
    dilation=st.integers(1, 5),
)
def test_folded_equals_unfolded_with_gradients(
    lengths, spare, padding, n_blocks, kernel_size, dilation
):
    config = ModelConfig(7, 4, 6, n_blocks, 2, 3, kernel_size, dilation)
    # In float64, so that a position's worth of error cannot pass for rounding.
    model = build_model(seeded_weights(config, seed=padding)).double()
    seqs = [protein(length, seed) for seed, length in enumerate(lengths)]
    n_tokens = max(lengths) + 2 + spare
    seq_len = n_tokens + padding

    def outputs_and_gradients(given_tokens):
        random = torch.Generator().manual_seed(0)
        annotations = torch.rand(len(seqs), 7, generator=random)
        found, attention = model.encode(
            given_tokens, annotations, seq_len=seq_len, layers=layers(config), attention=True
        )
        outputs = [*found.values(), attention]
        loss = sum((o * torch.randn(o.shape, generator=random)).sum() for o in outputs)
        return outputs, torch.autograd.grad(loss, list(model.parameters()))

    folded = outputs_and_gradients(tokens_of(seqs, n_tokens))
    unfolded = outputs_and_gradients(tokens_of(seqs, seq_len))
    torch.testing.assert_close(folded, unfolded, rtol=1e-9, atol=1e-9)


def test_block_k_computes_only_40k_plus_one_positions_of_padding(small_model):
    seen = []
    for block in small_model.blocks:
        block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[1]))
    small_model(tokens_of([protein(70)], 72), seq_len=4096)
    assert seen == [72 + 41, 72 + 81]


def test_outputs_are_probabilities_and_annotations_default_to_zero(small_model):
    tokens = tokens_of(["MKV", "ACDEF"], 16)
    by_position, by_protein = small_model(tokens)
    torch.testing.assert_close(by_position.sum(-1), torch.ones(2, 16))
    assert by_protein.shape == (2, 30) and 0 < by_protein.min() < by_protein.max() < 1
    zeros = torch.zeros(2, SMALL.n_annotations, dtype=torch.int8)
    torch.testing.assert_close(small_model(tokens, zeros), (by_position, by_protein))
    assert not torch.allclose(small_model(tokens, zeros + 1)[1], by_protein, atol=1e-2)


def test_seq_len_below_the_tokens_is_refused(small_model):
    with pytest.raises(ProteinBertError, match="seq_len 8 is less than"):
        small_model(tokens_of(["MKV"], 16), seq_len=8)


@pytest.mark.parametrize("gelu", [exact_gelu, erf_gelu])
def test_gelu_is_x_times_the_normal_distribution_function(gelu):
    x = torch.linspace(-6, 6, 101)
    expected = torch.tensor([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    torch.testing.assert_close(gelu(x), expected, rtol=1e-6, atol=1e-6)


def test_other_devices_never_see_the_gelu_operator(small_model):
    """Ascend computes that operator by tanh. `meta` stands for a device that is not a CPU."""
    used = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            used.add(operator.overloadpacket.__name__)
            return operator(*args, **(kwargs or {}))

    model, tokens = small_model.to("meta"), tokens_of(["MKV"], 5).to("meta")
    with Recorder():
        model(tokens, seq_len=200)
    assert "erf" in used and "gelu" not in used


@pytest.mark.parametrize(
    ("choice", "message"), [("tpu", "must be auto"), ("cuda:99", "not available")]
)
def test_a_device_that_cannot_be_had_is_an_error(choice, message):
    with pytest.raises(ProteinBertError, match=message):
        select_device(choice)
