"""The seam: a stand-in for a model, with the faster layers in its blocks."""

import copy
import itertools
import platform
from typing import TypeVar, cast

import torch
from torch import nn

from ...model import (
    Block,
    Conv,
    Dense,
    GlobalAttention,
    ProteinBERT,
    TunedProteinBERT,
    is_untouched,
)
from ..device import computing_in, has_precision
from .convolutions import TILE, LookupConv, SpectralConv
from .layers import (
    FusedAttention,
    FusedConv,
    FusedDense,
    TrainableAttention,
    TrainableDense,
)

WORTH_IT_FROM = 20_000  # positions; laying out the weights costs about as much as 2,000 of them
# Below either, the extra operations take longer than the arithmetic that they save.
SMALLEST_BATCH = 1500  # positions
NARROWEST = 128

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_CONVOLUTIONS = ("narrow_conv", "wide_conv")

M = TypeVar("M", bound=nn.Module)
Model = TypeVar("Model", bound=ProteinBERT)


def is_tuned_for(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine() == "x86_64"  # all that has been measured


def is_as_built(model: nn.Module) -> bool:
    """Tell whether the network has no hook, wrapper or subclass, which a stand-in would skip."""
    if not is_untouched(model, ProteinBERT, TunedProteinBERT):
        return False
    kinds = (
        nn.ModuleList,
        Block,
        Dense,
        Conv,
        GlobalAttention,
        nn.LayerNorm,
        nn.Linear,
        nn.Embedding,
    )
    return all(
        is_untouched(part, *kinds) and getattr(part, "bias", True) is not None
        for part in itertools.islice(model.modules(), 1, None)
    )


def applies_to(model: ProteinBERT, precision: str) -> bool:
    if not is_as_built(model):
        return False
    weight = model.output_seq.weight
    return (
        is_tuned_for(weight.device)
        and weight.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and (precision == "fp32" or (precision == "bf16" and has_precision("bf16", weight.device)))
    )


def pays(model: ProteinBERT, n_positions: int) -> bool:
    """Tell whether a stand-in is the faster one, for a batch of that size."""
    return n_positions >= SMALLEST_BATCH and model.config.d_seq >= NARROWEST


def faster(model: Model, precision: str) -> Model:
    """For inference only, with the weights as they are now. `model` is not changed."""
    stand_in = _with_own_blocks(model)
    with computing_in("fp32", torch.device("cpu")):  # the spectra are products too
        for block in stand_in.blocks:
            for name, layer in list(block.named_children()):
                setattr(block, name, _faster_layer(layer, _DTYPES[precision]))
        first, vectors = stand_in.blocks[0], model.embedding_seq_input.weight
        if precision == "fp32" and _suits_lookups(model):
            for name in _CONVOLUTIONS:
                setattr(first, name, LookupConv(getattr(model.blocks[0], name), vectors))
    return stand_in


def faster_to_train(model: Model) -> Model:
    """In fp32. It shares the parameters of `model`, so training one trains both."""
    stand_in = _with_own_blocks(model)
    for block in stand_in.blocks:
        for name in _CONVOLUTIONS:
            if _suits_spectra(conv := getattr(block, name)):
                setattr(block, name, SpectralConv(conv, trainable=True))
        block.seq_dense = TrainableDense(cast(Dense, block.seq_dense))
        block.global_attention = TrainableAttention(cast(GlobalAttention, block.global_attention))
    return stand_in


def _faster_layer(layer: nn.Module, dtype: torch.dtype) -> nn.Module:
    if type(layer) is Dense:
        return FusedDense(layer.weight, layer.bias, dtype)
    if type(layer) is GlobalAttention:
        return FusedAttention(layer, dtype)
    if type(layer) is Conv and layer.kernel_size[0] % 2:
        if dtype == torch.float32 and _suits_spectra(layer):  # bf16 is too coarse for spectra
            return SpectralConv(layer)
        return FusedConv(layer, dtype)
    return layer


def _suits_spectra(conv: Conv) -> bool:
    (taps,) = conv.kernel_size
    return taps % 2 == 1 and 5 < taps <= TILE // 2  # short kernels gain nothing


def _suits_lookups(model: ProteinBERT) -> bool:
    embedding, first = model.embedding_seq_input, model.blocks[0]
    are_odd = all(getattr(first, name).kernel_size[0] % 2 for name in _CONVOLUTIONS)
    are_distinct = len(embedding.weight[:, 0].unique()) == len(embedding.weight)
    return are_odd and are_distinct and embedding.max_norm is None


def _with_own_blocks(model: Model) -> Model:
    stand_in = _shallow_copy(model)
    stand_in.blocks = nn.ModuleList(map(_shallow_copy, model.blocks))
    return stand_in


def _shallow_copy(module: M) -> M:
    twin = copy.copy(module)
    twin._modules = dict(module._modules)
    return twin
