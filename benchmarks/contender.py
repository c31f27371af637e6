"""One side of embed_speed.py, kept warm in its own process and its own environment.

Reads a JSON request a line from stdin, and answers each with a JSON line on stdout.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from proteinbert_pytorch.architecture import ModelConfig, select_layers

# Takes sequences and a batch size, and gives the last global norm. Tokenizing is included.
Embed = Callable[[list[str], int], Any]


def official(seq_len: int) -> Embed:
    from proteinbert_pytorch.tf_reference.official import Official

    original = Official("seeded")
    (last,) = select_layers(ModelConfig(), "last", per_residue=False)
    model = original.layer_model(seq_len, [last.name])
    return lambda seqs, batch_size: model.predict(
        original.encode(seqs, seq_len), batch_size=batch_size, verbose=0
    )[last.name]


def port(seq_len: int) -> Embed:
    import proteinbert_pytorch

    model = proteinbert_pytorch.load("seeded", device="cpu")
    return lambda seqs, _: proteinbert_pytorch.embed(model, seqs, seq_len=seq_len)


def serve(embed: Embed) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        start = time.perf_counter()
        embeddings = embed(request["seqs"], request["batch_size"])
        seconds = time.perf_counter() - start
        answer = {"seconds": seconds, "embeddings": np.asarray(embeddings).tolist()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve({"official": official, "port": port}[sys.argv[1]](int(sys.argv[2])))
