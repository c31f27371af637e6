"""A plain PyTorch port as a contender: model.py on fully padded tokens, with nothing tuned."""

import sys
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from proteinbert_pytorch.convert_weights import build_model, read_weights
from proteinbert_pytorch.spec.head import new_head
from proteinbert_pytorch.spec.tokens import SeqLen, tokenize_seqs
from serving import serve
from workloads import LAST_LAYER, RECIPE, by_padded_length, signal_peptides

weights = read_weights(sys.argv[1])
model = build_model(weights)


@torch.no_grad()
def embed(seqs: list[str], seq_len: SeqLen, batch_size: int) -> Any:
    def run(group: list[str], length: int, rows: int) -> Any:
        batches = torch.from_numpy(tokenize_seqs(group, length)).long().split(rows)
        outputs = (model.encode(batch, layers=[LAST_LAYER]).layers[LAST_LAYER] for batch in batches)
        return torch.cat(list(outputs)).numpy()

    return by_padded_length(seqs, seq_len, batch_size, run)


@cache
def _tunable(data_dir: str, n_records: int) -> tuple[Any, Any]:
    head = new_head(weights.config, signal_peptides(data_dir, n_records).task, RECIPE.seq_len, 0)
    tuned = build_model(replace(weights, head=head))
    return tuned, torch.optim.Adam(tuned.parameters(), RECIPE.lr)


def steps(data_dir: str, n_records: int) -> None:
    (tuned, adam), data = _tunable(data_dir, n_records), signal_peptides(data_dir, n_records).train
    tokens = torch.from_numpy(tokenize_seqs(data.seqs, RECIPE.seq_len)).long()
    labels = torch.from_numpy(np.vstack(data.targets)).float()
    size = RECIPE.batch_size
    for batch, truth in zip(tokens.split(size), labels.split(size), strict=True):
        logits = tuned.head(F.dropout(tuned.features(batch, RECIPE.seq_len), RECIPE.dropout))
        F.binary_cross_entropy_with_logits(logits, truth).backward()
        adam.step()
        adam.zero_grad()


if __name__ == "__main__":
    serve(embed, steps)
