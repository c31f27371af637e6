"""The official package as a contender.

It goes a batch at a time. After their work, Keras's `predict` and `fit` often idle for as long
again, which would flatter the others.
"""

import sys
from functools import cache
from typing import Any

import numpy as np
from proteinbert import FinetuningModelGenerator
from proteinbert.conv_and_global_attention_model import get_model_with_hidden_layers_as_outputs
from proteinbert.finetuning import encode_dataset

from proteinbert_pytorch.spec.tokens import SeqLen
from proteinbert_pytorch.tf_reference.official import Official
from proteinbert_pytorch.tf_reference.training import as_series, output_spec, train_and_score
from serving import serve
from workloads import LAST_LAYER, RECIPE, by_padded_length, signal_peptides

official = Official(sys.argv[1])
layer_model = cache(lambda seq_len: official.layer_model(seq_len, [LAST_LAYER]))


def _batches(arrays: list[Any], rows: int) -> list[list[Any]]:
    starts = range(0, len(arrays[0]), rows)
    return [[array[start : start + rows] for array in arrays] for start in starts]


def embed(seqs: list[str], seq_len: SeqLen, batch_size: int) -> Any:
    def run(group: list[str], length: int, rows: int) -> Any:
        batches = _batches(official.encode(group, length), rows)
        return np.vstack([layer_model(length).predict_on_batch(b)[LAST_LAYER] for b in batches])

    return by_padded_length(seqs, seq_len, batch_size, run)


@cache
def _tunable(data_dir: str, n_records: int) -> tuple[Any, Any]:
    splits = signal_peptides(data_dir, n_records)
    spec = output_spec(splits.task)
    generator = FinetuningModelGenerator(
        official.generator, spec, get_model_with_hidden_layers_as_outputs
    )
    data = encode_dataset(
        *as_series(splits.train, splits.task), official.encoder, spec, RECIPE.seq_len
    )
    return generator.create_model(RECIPE.seq_len), data


def steps(data_dir: str, n_records: int) -> None:
    model, (inputs, labels, weights) = _tunable(data_dir, n_records)
    for *batch, truth, weight in _batches([*inputs, labels, weights], RECIPE.batch_size):
        model.train_on_batch(batch, truth, weight)


def recipe(data_dir: str, n_records: int) -> None:
    train_and_score(official, signal_peptides(data_dir, n_records), RECIPE, print, print)


if __name__ == "__main__":
    serve(embed, steps, recipe)
