"""The work that every contender is given."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from proteinbert_pytorch.datasets.benchmarks import load_benchmark
from proteinbert_pytorch.datasets.splits import Splits
from proteinbert_pytorch.spec.architecture import ADDED_TOKENS, ModelConfig, select_layers
from proteinbert_pytorch.spec.tokens import SeqLen, padded_length
from proteinbert_pytorch.training.recipe import Recipe

CONFIG = ModelConfig()
LAST_LAYER = select_layers(CONFIG, "last", per_residue=False)[0].name
RECIPE = Recipe(max_epochs=2)  # too few for an early stop, so both sides run the same epochs


@cache
def signal_peptides(data_dir: str, n_records: int) -> Splits:
    """With a ninth as many for validation, as in the whole benchmark."""
    splits = load_benchmark("signalP_binary", data_dir).capped(n_records, seed=0)
    valid = splits.valid.subset(range(n_records // 9))
    return Splits(splits.task, splits.train, valid, None)


def distinct_proteins(data_dir: str, benchmark: str) -> list[str]:
    splits = load_benchmark(benchmark, data_dir).capped(None, seed=0)
    return list(dict.fromkeys([*(splits.test or splits.valid).seqs, *splits.train.seqs]))


def by_padded_length(
    seqs: list[str], rule: SeqLen, batch_size: int, run: Callable[[list[str], int, int], Any]
) -> Any:
    """`run` takes the proteins of one length. Longer ones go in smaller batches."""
    groups = defaultdict(list)
    for seq in seqs:
        groups[padded_length(len(seq), rule)].append(seq)
    found: dict[str, Any] = {}
    for seq_len, group in groups.items():
        rows = max(batch_size * 512 // max(seq_len, 512), 1)
        found.update(zip(group, run(group, seq_len, rows), strict=True))
    return np.array([found[seq] for seq in seqs])


def folded_flops(seqs: list[str], rule: SeqLen) -> int:
    """Of the products at each position that folding leaves, with direct convolutions."""
    outputs = (2 * CONFIG.kernel_size + 1) * CONFIG.d_seq
    outputs += CONFIG.n_heads * (CONFIG.d_key + CONFIG.d_value)
    positions = sum(
        min(len(seq) + ADDED_TOKENS + 1 + 2 * CONFIG.reach * block, padded_length(len(seq), rule))
        for seq in seqs
        for block in range(1, CONFIG.n_blocks + 1)
    )
    return 2 * CONFIG.d_seq * outputs * positions
