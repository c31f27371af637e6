"""Holds a model against a recording of the official package."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..embedding.embedder import Embedder
from ..model import ProteinBERT
from ..runtime.device import computed_precision
from ..runtime.fast_cpu import swap
from ..spec.architecture import ADDED_TOKENS, ModelConfig, layers, select_layers
from ..spec.tokens import tokenize_seqs
from .recording import Case, Outputs, Recording
from .tolerance import FP32, TOLERANCES, Difference, Tolerance, difference

Values = NDArray[Any]


class Check(NamedTuple):
    case: Case
    path: str  # folded, unfolded, fast or embed
    what: str  # a field of Outputs
    difference: Difference
    tolerance: Tolerance = FP32  # fp16's, on a chip that cannot do better
    first_layer: str | None = None  # of those in this output, the first outside the tolerance

    @property
    def passed(self) -> bool:
        return self.difference.within(self.tolerance)


def run_checks(model: ProteinBERT, recording: Recording) -> Iterator[Check]:
    tolerance = TOLERANCES[computed_precision("fp32", next(model.parameters()).device)]
    paths = {"folded": model, "unfolded": model}
    if swap.applies_to(model, "fp32"):
        paths["fast"] = swap.faster(model, "fp32")

    def check(case: Case, path: str, what: str, expected: Values, found: Values) -> Check:
        gap, layer = difference(expected, found), None
        if what.startswith("per_") and not gap.within(tolerance):
            layer = _first_layer(model.config, what == "per_residue", expected, found, tolerance)
        return Check(case, path, what, gap, tolerance, layer)

    for case, expected in recording.results:
        is_finite = True
        for path, network in paths.items():
            found = _run(network, case, fold=path != "unfolded")
            is_finite &= bool(np.isfinite(found.per_protein).all())
            for what in ("tokens", "per_protein", "per_residue"):
                yield check(case, path, what, getattr(expected, what), getattr(found, what))
            # A head at a time, so that a sharp one cannot cover for a flat one.
            for head in np.ndindex(expected.attention.shape[:2]):
                yield check(
                    case, path, "attention", expected.attention[head], found.attention[head]
                )
        # The embedder would stop at NaN, which has failed above already.
        if not case.annotations.any() and is_finite:
            (embedded,) = Embedder(model, layer="all", seq_len=case.seq_len).stream([case.sequence])
            yield check(case, "embed", "per_protein", expected.per_protein, embedded)


def first_differing_layer(checks: Iterable[Check]) -> str | None:
    """Name the earliest of the recorded layers, which are the norms and outputs, that differs."""
    named = {check.first_layer for check in checks}
    blocks = [int(name.rpartition("-block")[2]) for name in named if name and "-block" in name]
    in_order = layers(ModelConfig(n_blocks=max(blocks, default=1)))
    return next((name for name in in_order if name in named), None)


def _first_layer(
    config: ModelConfig, per_residue: bool, expected: Values, found: Values, tolerance: Tolerance
) -> str | None:
    start = 0
    for layer in select_layers(config, "all", per_residue):
        columns = np.s_[..., start : start + layer.width]
        if not difference(expected[columns], found[columns]).within(tolerance):
            return layer.name
        start += layer.width
    return None


@torch.no_grad()
def _run(model: ProteinBERT, case: Case, *, fold: bool) -> Outputs:
    device = next(model.parameters()).device
    tokens = tokenize_seqs([case.sequence], case.seq_len)
    given = tokens[:, : len(case.sequence) + ADDED_TOKENS] if fold else tokens
    per_protein, per_residue = (
        [layer.name for layer in select_layers(model.config, "all", by_residue)]
        for by_residue in (False, True)
    )
    outputs, attention = model.encode(
        torch.from_numpy(given).long().to(device),
        torch.from_numpy(case.annotations[None]).to(device),
        seq_len=case.seq_len,
        layers=per_protein + per_residue,
        attention=True,
    )
    assert attention is not None
    return Outputs(
        tokens[0],
        torch.cat([outputs[name][0] for name in per_protein], dim=-1).cpu().numpy(),
        torch.cat([outputs[name][0] for name in per_residue], dim=-1).cpu().numpy()[case.positions],
        attention[0].cpu().numpy(),
    )
