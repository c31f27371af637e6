"""Holds a model against a recording of the official package."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ..embedding.embedder import Embedder
from ..model import ProteinBERT
from ..runtime.fast_cpu import swap
from ..spec.architecture import ADDED_TOKENS, select_layers
from ..spec.tokens import tokenize_seqs
from .recording import Case, Outputs, Recording
from .tolerance import FP32, Difference, difference


class Check(NamedTuple):
    case: Case
    path: str  # folded, unfolded, fast or embed
    what: str  # a field of Outputs
    difference: Difference

    @property
    def passed(self) -> bool:
        return self.difference.within(FP32)


def run_checks(model: ProteinBERT, recording: Recording) -> Iterator[Check]:
    paths = {"folded": model, "unfolded": model}
    if swap.applies_to(model, "fp32"):
        paths["fast"] = swap.faster(model, "fp32")
    for case, expected in recording.results:
        is_finite = True
        for path, network in paths.items():
            found = _run(network, case, fold=path != "unfolded")
            is_finite &= bool(np.isfinite(found.per_protein).all())
            for what in ("tokens", "per_protein", "per_residue"):
                gap = difference(getattr(expected, what), getattr(found, what))
                yield Check(case, path, what, gap)
            # A head at a time, so that a sharp one cannot cover for a flat one.
            for head in np.ndindex(expected.attention.shape[:2]):
                gap = difference(expected.attention[head], found.attention[head])
                yield Check(case, path, "attention", gap)
        # The embedder would stop at NaN, which has failed above already.
        if not case.annotations.any() and is_finite:
            (embedded,) = Embedder(model, layer="all", seq_len=case.seq_len).stream([case.sequence])
            yield Check(case, "embed", "per_protein", difference(expected.per_protein, embedded))


@torch.no_grad()
def _run(model: ProteinBERT, case: Case, *, fold: bool) -> Outputs:
    device = next(model.parameters()).device
    tokens = tokenize_seqs([case.sequence], case.seq_len)
    given = tokens[:, : len(case.sequence) + ADDED_TOKENS] if fold else tokens
    per_protein, per_residue = (
        [layer.name for layer in select_layers(model.config, "all", by_residue)]
        for by_residue in (False, True)
    )
    layers, attention = model.encode(
        torch.from_numpy(given).long().to(device),
        torch.from_numpy(case.annotations[None]).to(device),
        seq_len=case.seq_len,
        layers=per_protein + per_residue,
        attention=True,
    )
    assert attention is not None
    return Outputs(
        tokens[0],
        torch.cat([layers[name][0] for name in per_protein], dim=-1).cpu().numpy(),
        torch.cat([layers[name][0] for name in per_residue], dim=-1).cpu().numpy()[case.positions],
        attention[0].cpu().numpy(),
    )
