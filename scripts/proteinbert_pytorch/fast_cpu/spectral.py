"""A convolution as products of spectra, for a third of the arithmetic.

The sequence is cut into overlapping tiles. A tile's Fourier transform is a small matrix product,
and at each frequency the nine taps then become one complex matrix.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .shapes import rounded_up

TILE = 32
_NO_PADDING, _UNIT = [0, 0], [1, 1]


class SpectralConv(nn.Module):
    """Equals model.Conv: (B, L, S) in and out, zero-padded, then GELU."""

    def __init__(self, conv: nn.Conv1d) -> None:
        super().__init__()
        (self._taps,), (self._dilation,) = conv.kernel_size, conv.dilation
        self._step = TILE - self._taps + 1  # the outputs of a tile that do not wrap around
        # Frequencies halfway between the usual ones pair up exactly, with no real-only bins.
        frequencies = (torch.arange(TILE // 2, dtype=torch.float64) + 0.5) * 2 * math.pi / TILE
        angles = frequencies[:, None] * torch.arange(TILE)
        waves = torch.stack([angles.cos(), angles.sin()], dim=1).flatten(0, 1).float()
        self._forward, self._back = waves, (waves.T[: self._step] * 2 / TILE).contiguous()
        spectra = F.linear(waves[:, : self._taps], conv.weight.detach().flatten(0, 1))
        real, imaginary = spectra.view(TILE // 2, 2, *conv.weight.shape[:2]).unbind(1)
        rows = torch.cat([real, imaginary], dim=2), torch.cat([-imaginary, real], dim=2)
        kernels = torch.cat(rows, dim=1).flatten(0, 1)[:, :, None, None]
        shape = [1, len(kernels), 1, 128]
        self._kernels = torch.ops.mkldnn._reorder_convolution_weight(
            kernels, _NO_PADDING, _UNIT, _UNIT, TILE // 2, shape
        )
        assert conv.bias is not None
        self._bias = conv.bias.detach()

    def forward(self, seq: Tensor) -> Tensor:
        # A dilated convolution is a plain one over every d-th position. All of those strands, of
        # all proteins, go end to end, with zeros between them as the padding.
        (n_proteins, length, width), dilation, gap = seq.shape, self._dilation, self._taps // 2
        strand = math.ceil(length / dilation)
        n_used = dilation * n_proteins * (gap + strand)
        n_tiles = rounded_up(math.ceil(n_used / self._step), 4)
        line = seq.new_zeros(n_tiles * self._step + self._taps - 1, width)
        strands = line[:n_used].view(dilation, n_proteins, gap + strand, width)
        for phase in range(dilation):
            positions = seq[:, phase::dilation]
            strands[phase, :, gap : gap + positions.shape[1]] = positions

        tiles = line.as_strided((n_tiles, TILE, width), (self._step * width, width, 1))
        spectra = self._forward.expand(n_tiles, -1, -1).bmm(tiles)
        image = spectra.view(1, 1, n_tiles, -1).permute(0, 3, 1, 2)
        product = torch.ops.mkldnn._convolution_pointwise(
            image, self._kernels, None, _NO_PADDING, _UNIT, _UNIT, TILE // 2, "none", [], ""
        )
        product = product.permute(0, 2, 3, 1).reshape(n_tiles, TILE, width)
        output = F.gelu(self._back.expand(n_tiles, -1, -1).bmm(product).add_(self._bias))

        strands = output.view(-1, width)[:n_used].view(strands.shape)[:, :, :strand]
        return strands.permute(1, 2, 0, 3).flatten(1, 2)[:, :length]
