#!/usr/bin/env python3
"""Time one whole epoch of signalP at --seq-len 72, and find what a step costs whatever its length.

That fixed cost is measured directly, as a step on proteins of one residue at seq_len 3. The two
largest parts of it are then timed alone. It prints one JSON line, in seconds and milliseconds.

example:
  .venv/bin/python benchmarks/epoch.py --data-dir protein_benchmarks
"""

import argparse
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import replace

import torch

from proteinbert_pytorch.cli.running import DONE, make_parser, run_command
from proteinbert_pytorch.datasets.benchmarks import load_benchmark
from proteinbert_pytorch.finetune import prepare
from proteinbert_pytorch.runtime.host import keep_freed_memory
from proteinbert_pytorch.training.adam import KerasAdam
from proteinbert_pytorch.training.recipe import Recipe
from proteinbert_pytorch.training.supervised import Supervised
from proteinbert_pytorch.weights.seeded import seeded_weights

RECIPE = Recipe(seq_len=72, head_stage=False, max_epochs=1, final_epochs=0)


def milliseconds(work: Callable[[], object]) -> float:
    return round(1000 * statistics.median(timeit.repeat(work, repeat=21, number=1)), 1)


def benchmark(args: argparse.Namespace) -> int:
    keep_freed_memory()  # as the command does
    splits, ends = load_benchmark("signalP_binary", args.data_dir), []
    model, trainer = prepare(
        seeded_weights(), splits, RECIPE, torch.device("cpu"), lambda *_: ends.append(time.time())
    )
    start = time.time()
    next(trainer.epochs())
    report = {
        "records": len(splits.train),
        "epoch_s": round(time.time() - start, 1),
        "validation_s": round(time.time() - ends[-1], 1),
        "step_ms": round(1000 * (ends[-1] - start) / len(ends), 1),
    }

    stubs = replace(splits.train, seqs=[seq[-1] for seq in splits.train.seqs])
    stage = replace(RECIPE, seq_len=3).stages()[0]
    objective = Supervised(model, replace(splits, train=stubs, valid=stubs), RECIPE, stage)
    batch = range(RECIPE.batch_size)
    report["fixed_ms"] = milliseconds(lambda: trainer.train_step(objective, batch))

    unused = model.dense_global_input.weight  # with no annotations, it has no gradient
    trained = [parameter for parameter in model.parameters() if parameter is not unused]
    adam, gradients = KerasAdam(trained), [torch.ones_like(parameter) for parameter in trained]

    def update() -> None:
        for parameter, gradient in zip(trained, gradients, strict=True):
            parameter.grad = gradient
        adam.step(0.0)

    def annotations() -> None:
        layer = model.output_annotations
        glob = torch.ones(RECIPE.batch_size, layer.in_features, requires_grad=True)
        torch.autograd.grad(layer(glob).sigmoid().sum(), [glob, *layer.parameters()])

    report |= {"optimizer_ms": milliseconds(update), "annotations_ms": milliseconds(annotations)}
    print(json.dumps(report))
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--data-dir", metavar="DIR", required=True, help="the benchmarks' folder")
    sys.exit(run_command(benchmark, parser.parse_args()))
