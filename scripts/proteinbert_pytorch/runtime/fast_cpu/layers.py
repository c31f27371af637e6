"""Layers that equal those of model.py, and are faster on an x86 CPU.

Fused layers lay their weights out for oneDNN once, and need no new memory for their activation.
Trainable layers only move their products to oneDNN: on AMD CPUs, torch's own are half as fast.
oneDNN generates code for each new shape, so mixed lengths are rounded up to a few sizes.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...model import GlobalAttention, attend


def rounded_up(n: int, smallest_step: int) -> int:
    step = max(smallest_step, (1 << n.bit_length()) // 64)
    return math.ceil(n / step) * step


def as_rows(seq: Tensor) -> Tensor:
    """(B, L, S) to (rows, S), with rows of zeros at the end."""
    rows = seq.flatten(0, 1)
    n_added = rounded_up(len(rows), 128) - len(rows)
    return F.pad(rows, (0, 0, 0, n_added)) if n_added else rows


def as_proteins(rows: Tensor, seq: Tensor) -> Tensor:
    """Undoes `as_rows(seq)`, for rows of any width."""
    return rows[: seq.shape[0] * seq.shape[1]].unflatten(0, seq.shape[:2])


def gelu_in_place(x: Tensor) -> Tensor:
    return torch.ops.aten.gelu_(x)


_TYPICAL_ROWS = 2048
_IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": gelu_in_place,
    "sigmoid": torch.sigmoid_,
}


class FusedDense(nn.Module):
    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, activation: str = "gelu"
    ) -> None:
        super().__init__()
        plain = weight.detach().to(dtype).contiguous()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(plain, _TYPICAL_ROWS)
        self._bias = None if bias is None else bias.detach().to(dtype)
        self._dtype = dtype
        self._afterwards = None
        if dtype == torch.float32 and activation in _IN_PLACE:  # on AVX2, fusing it is slower
            self._afterwards, activation = _IN_PLACE[activation], "none"
        # For GELU, an approximation of "none" means erf.
        self._activation: tuple[str, list[float], str] = (
            activation,
            [],
            "none" if activation == "gelu" else "",
        )

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() == 3:
            return as_proteins(self.forward(as_rows(input.to(self._dtype))), input)
        operands = input.to(self._dtype), self._weight, self._bias
        output = torch.ops.mkldnn._linear_pointwise(*operands, *self._activation)
        return self._afterwards(output) if self._afterwards else output


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv1d, dtype: torch.dtype) -> None:
        super().__init__()
        (taps,), (dilation,) = conv.kernel_size, conv.dilation
        self._gap = taps // 2 * dilation
        self._geometry = [0, self._gap], [1, 1], [1, dilation], 1
        kernel = conv.weight.detach().to(dtype).unsqueeze(2)
        self._kernel = torch.ops.mkldnn._reorder_convolution_weight(
            kernel.contiguous(memory_format=torch.channels_last),
            *self._geometry,
            [1, conv.in_channels, 1, _TYPICAL_ROWS],
        )
        assert conv.bias is not None
        self._bias = conv.bias.detach().to(dtype)

    def forward(self, seq: Tensor) -> Tensor:
        # The proteins go end to end, with zeros between them as the padding.
        n_proteins, length, width = seq.shape
        n_used = n_proteins * (length + self._gap)
        line = seq.new_zeros(rounded_up(n_used, 128), width, dtype=self._bias.dtype)
        line[:n_used].view(n_proteins, -1, width)[:, :length] = seq
        image = line.view(1, 1, -1, width).permute(0, 3, 1, 2)
        output = torch.ops.mkldnn._convolution_pointwise(
            image, self._kernel, self._bias, *self._geometry, "gelu", [], "none"
        )
        return output[0, :, 0, :n_used].T.unflatten(0, (n_proteins, -1))[:, :length]


class FusedAttention(nn.Module):
    """A head at a time, so that its keys and values are still in the cache when they are used."""

    def __init__(self, plain: GlobalAttention, dtype: torch.dtype) -> None:
        super().__init__()
        self._Wq, self._dtype = plain.Wq.detach(), dtype
        self._keys = [FusedDense(2 * head.T, None, dtype, "sigmoid") for head in plain.Wk]
        self._values = [FusedDense(head.T, None, dtype) for head in plain.Wv]

    def forward(self, glob: Tensor, seq: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        rows, queries, heads = as_rows(seq.to(self._dtype)), torch.tanh(glob @ self._Wq), []
        for query, to_keys, to_values in zip(queries, self._keys, self._values, strict=True):
            keys, values = as_proteins(to_keys(rows), seq), as_proteins(to_values(rows), seq)
            heads.append(attend(query[None], keys[None], values[None], counts))
        results, weights = zip(*heads, strict=True)
        return torch.cat(results, dim=1), torch.cat(weights, dim=1)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """F.linear, as a convolution of width 1."""
    image = rows[None, None].permute(0, 3, 1, 2)
    # The dilation changes no value. It keeps torch from choosing its own product on one thread.
    output = F.conv2d(image, weight.contiguous()[:, :, None, None], bias, dilation=2)
    return output.permute(0, 2, 3, 1).flatten(0, 2)


class TrainableDense(nn.Module):
    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, seq: Tensor) -> Tensor:
        return as_proteins(F.gelu(_product(as_rows(seq), self.plain.weight, self.plain.bias)), seq)


class TrainableAttention(nn.Module):
    """A head at a time, so that nothing has to be copied from one layout to another."""

    def __init__(self, plain: GlobalAttention) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, glob: Tensor, seq: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        plain, rows, heads = self.plain, as_rows(seq), []
        for query, Wk, Wv in zip(torch.tanh(glob @ plain.Wq), 2 * plain.Wk, plain.Wv, strict=True):
            keys = as_proteins(torch.sigmoid(_product(rows, Wk.T)), seq)
            values = as_proteins(F.gelu(_product(rows, Wv.T)), seq)
            heads.append(attend(query[None], keys[None], values[None], counts))
        results, weights = zip(*heads, strict=True)
        return torch.cat(results, dim=1), torch.cat(weights, dim=1)
