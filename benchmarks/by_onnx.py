"""ONNX Runtime as a contender, on a trace of model.py with its padding folded.

Folding fixes a graph's shapes, so it is given proteins of one length only.
"""

import io
import sys
import warnings
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import torch

import proteinbert_pytorch
from proteinbert_pytorch.spec.architecture import ADDED_TOKENS
from proteinbert_pytorch.spec.tokens import SeqLen, tokenize_seqs
from serving import serve
from workloads import by_padded_length


class Folded(torch.nn.Module):
    def __init__(self, seq_len: int) -> None:
        super().__init__()
        self.model, self.seq_len = proteinbert_pytorch.load(sys.argv[1], device="cpu"), seq_len

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model.embeddings(tokens, self.seq_len)


@cache
def _session(shape: tuple[int, int], seq_len: int) -> Any:
    graph: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the trace fixes the shapes
        example = (torch.zeros(shape, dtype=torch.long),)
        how: Any = {"input_names": ["tokens"], "opset_version": 17, "dynamo": False}
        torch.onnx.export(Folded(seq_len).eval(), example, graph, **how)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(graph.getvalue(), options)


def embed(seqs: list[str], seq_len: SeqLen, batch_size: int) -> Any:
    def run(group: list[str], length: int, rows: int) -> Any:
        tokens = tokenize_seqs(group, len(group[0]) + ADDED_TOKENS).astype(np.int64)
        batches = np.split(tokens, range(rows, len(tokens), rows))
        return np.vstack([_session(b.shape, length).run(None, {"tokens": b})[0] for b in batches])

    return by_padded_length(seqs, seq_len, batch_size, run)


if __name__ == "__main__":
    serve(embed)
