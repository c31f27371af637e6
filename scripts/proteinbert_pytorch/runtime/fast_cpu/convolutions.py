"""Two ways to compute model.Conv with less arithmetic, on a CPU and in fp32."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import gelu_in_place, rounded_up

TILE = 32


class _Transforms(NamedTuple):
    of_tiles: Tensor  # (products, TILE)
    of_taps: Tensor  # (products, taps)
    back: Tensor  # (a tile's outputs, products)


class _Tiling(NamedTuple):
    rows: Tensor  # which input row each place in a tile holds
    zeros: Tensor  # the places that are padding
    outputs: Tensor  # where each output row is, among the tiles' outputs


class SpectralConv(nn.Module):
    """Equals model.Conv, as products of spectra, for under a third of the arithmetic.

    The sequence is cut into overlapping tiles. A tile's Fourier transform is a small matrix
    product. At each frequency the nine taps then become one complex matrix, and a complex product
    takes three real ones.
    """

    def __init__(self, conv: nn.Conv1d, trainable: bool = False) -> None:
        super().__init__()
        self.plain = conv
        self._transforms = _transforms(conv.kernel_size[0])
        self._multiply: Callable[[Tensor], Tensor] | None = None
        if not trainable:
            self._multiply = _fixed_product(self._kernel_spectra().detach())

    def forward(self, seq: Tensor) -> Tensor:
        (n_proteins, length, width), conv = seq.shape, self.plain
        tiling = _tiling(n_proteins, length, conv.kernel_size[0], conv.dilation[0])
        multiply = self._multiply or functools.partial(_product, self._kernel_spectra())
        tiles = seq.flatten(0, 1).index_select(0, tiling.rows).index_fill_(0, tiling.zeros, 0)
        spectra = _each_tile(self._transforms.of_tiles, tiles.view(-1, TILE, width))
        outputs = _each_tile(self._transforms.back, multiply(spectra))
        rows = outputs.view(-1, width).index_select(0, tiling.outputs)
        assert conv.bias is not None
        return gelu_in_place(rows.add_(conv.bias)).view(seq.shape)

    def _kernel_spectra(self) -> Tensor:
        """(products, channels in, channels out)"""
        by_tap = self.plain.weight.permute(2, 1, 0)
        return (self._transforms.of_taps @ by_tap.flatten(1)).unflatten(1, by_tap.shape[1:])


def _each_tile(transform: Tensor, tiles: Tensor) -> Tensor:
    """One small product a tile stays in the cache, where one wide product for all does not."""
    return transform.expand(len(tiles), -1, -1).bmm(tiles)


def _product(kernels: Tensor, spectra: Tensor) -> Tensor:
    """(products, in, out) and (tiles, products, in) to (tiles, products, out)."""
    return spectra.transpose(0, 1).bmm(kernels).transpose(0, 1)


def _fixed_product(kernels: Tensor) -> Callable[[Tensor], Tensor]:
    """With AVX-512, it is faster as oneDNN's grouped convolution. With AVX2 that can be slower."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return functools.partial(_product, kernels)
    geometry = [0, 0], [1, 1], [1, 1], len(kernels)
    by_output = kernels.transpose(1, 2).flatten(0, 1)[:, :, None, None]
    typical = [1, len(by_output), 1, 128]
    laid_out = torch.ops.mkldnn._reorder_convolution_weight(by_output, *geometry, typical)

    def multiply(spectra: Tensor) -> Tensor:
        image = spectra.view(1, 1, len(spectra), -1).permute(0, 3, 1, 2)
        output = torch.ops.mkldnn._convolution_pointwise(
            image, laid_out, None, *geometry, "none", [], ""
        )
        return output.permute(0, 2, 3, 1).reshape(spectra.shape)

    return multiply


def _transforms(taps: int) -> _Transforms:
    # Frequencies halfway between the usual ones pair up exactly, with no real-only bins.
    frequencies = (torch.arange(TILE // 2, dtype=torch.float64) + 0.5) * 2 * math.pi / TILE
    angles = frequencies[:, None] * torch.arange(TILE)
    cos, sin = angles.cos(), angles.sin()
    # For a tile's spectrum (a, b) and a kernel's (c, d), the product is (ac + bd, bc - ad).
    # That is (p + r, p + q), with p = (a + b) c, q = -a (c + d) and r = b (d - c).
    of_tiles = torch.cat([cos + sin, cos, sin])
    of_taps = torch.cat([cos, -cos - sin, sin - cos])[:, :taps]
    back = torch.cat([cos + sin, sin, cos]).T[: TILE - taps + 1] * 2 / TILE  # the rest wrap around
    return _Transforms(*(matrix.float().contiguous() for matrix in (of_tiles, of_taps, back)))


@functools.lru_cache(maxsize=32)
@torch.inference_mode(False)  # a cached tensor may later be saved for a backward pass
def _tiling(n_proteins: int, length: int, taps: int, dilation: int) -> _Tiling:
    """A dilated convolution is a plain one over every d-th position. All of those strands, of all
    proteins, go end to end in one line, with zeros between them as the padding.
    """
    gap, step, strand = taps // 2, TILE - taps + 1, math.ceil(length / dilation)
    positions = torch.arange(length)
    strands = torch.arange(n_proteins)[:, None] * dilation + positions % dilation
    starts = (strands * (gap + strand) + positions // dilation).flatten()  # of each row's window
    n_tiles = rounded_up(int(starts.max()) // step + 1, 4)
    line = torch.full((n_tiles * step + taps - 1,), -1)
    line[starts + gap] = torch.arange(len(starts))
    rows = line.unfold(0, TILE, step).flatten()
    return _Tiling(rows.clamp(min=0), (rows < 0).nonzero().flatten(), starts)


class LookupConv(nn.Module):
    """Equals the first block's Conv. Its input is one of 26 vectors, so each tap is a look-up."""

    def __init__(self, conv: nn.Conv1d, vectors: Tensor) -> None:
        """No two of `vectors` may have the same first value, by which they are told apart."""
        super().__init__()
        assert conv.bias is not None
        (taps,), (self._dilation,) = conv.kernel_size, conv.dilation
        self._first_values, order = vectors.detach()[:, 0].sort()
        with_padding = F.pad(vectors[order], (0, 0, 0, 1))
        by_tap = (with_padding @ conv.weight.permute(2, 1, 0)).detach()
        by_tap[0] += conv.bias.detach()
        self._table, self._starts = by_tap.flatten(0, 1), torch.arange(taps) * len(with_padding)

    def forward(self, seq: Tensor) -> Tensor:
        gap = len(self._starts) // 2 * self._dilation
        kinds = torch.searchsorted(self._first_values, seq[..., 0].contiguous())
        padded = F.pad(kinds, (gap, gap), value=len(self._first_values))
        rows = padded.unfold(1, 2 * gap + 1, 1)[..., :: self._dilation] + self._starts
        sums = F.embedding_bag(rows.flatten(0, 1), self._table, mode="sum")
        return gelu_in_place(sums).view(seq.shape)
