"""Layers for training whose products run in oneDNN. On AMD CPUs, torch's own are half as fast."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model import GlobalAttention, attend
from .shapes import as_proteins, as_rows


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
