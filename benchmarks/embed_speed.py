#!/usr/bin/env python3
"""Time fp32 embedding on the CPU, by this port and by the official package, in alternation.

Both embed the same distinct proteins with the seeded weights, after a warm-up, and must agree.
The official package gets the best of several batch sizes; the port uses its defaults.
It needs `bash setup.sh` and `bash setup.sh --reference`, and an otherwise idle machine.

example:
  .venv/bin/python benchmarks/embed_speed.py protein_benchmarks/signalP_binary.test.csv
"""

import argparse
import contextlib
import json
import logging
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from proteinbert_pytorch.cli.options import positive_int
from proteinbert_pytorch.cli.running import CHECK_FAILED, DONE, make_parser, print_json, run_command
from proteinbert_pytorch.data.records import open_records
from proteinbert_pytorch.errors import ProteinBertError
from proteinbert_pytorch.parity.gate import FP32, difference

log = logging.getLogger("proteinbert_pytorch.benchmark")

HERE = Path(__file__).resolve().parent
REFERENCE_PYTHON = HERE.parent / ".venv-tf" / "bin" / "python"
BATCH_SIZES = (2, 4, 8, 16, 32, 64)
TUNING_PROTEINS, TUNING_ROUNDS = 64, 3

Run = Callable[[list[str], int], dict[str, Any]]


@contextlib.contextmanager
def contender(python: Path | str, name: str, seq_len: int) -> Iterator[Run]:
    command = [str(python), str(HERE / "contender.py"), name, str(seq_len)]
    cpu_only = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=cpu_only) as process:

        def run(seqs: list[str], batch_size: int) -> dict[str, Any]:
            assert process.stdin and process.stdout
            request = json.dumps({"seqs": seqs, "batch_size": batch_size})
            print(request, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise ProteinBertError(f"the {name} side stopped; its reason is above")
            return dict(json.loads(answer))

        yield run


def best_batch_size(run: Run, seqs: list[str]) -> int:
    rounds = [[run(seqs, size)["seconds"] for size in BATCH_SIZES] for _ in range(TUNING_ROUNDS)]
    return min(zip(map(statistics.median, zip(*rounds, strict=True)), BATCH_SIZES, strict=True))[1]


def spread(values: list[float]) -> dict[str, float]:
    summary = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 2) for name, value in summary.items()}


def benchmark(args: argparse.Namespace) -> int:
    if not REFERENCE_PYTHON.exists():
        raise ProteinBertError("the official package is missing: run `bash setup.sh --reference`")
    with open_records(args.input, seq_len=args.seq_len) as records:
        seqs = list(dict.fromkeys(records.sequences()))[: args.proteins]
    with (
        contender(REFERENCE_PYTHON, "official", args.seq_len) as official,
        contender(sys.executable, "port", args.seq_len) as port,
    ):
        port(seqs[:1], 1)  # waits out its start-up, which would disturb the tuning
        batch_size = best_batch_size(official, seqs[:TUNING_PROTEINS])
        sides = {"official": official, "port": port}
        gap = difference(*(run(seqs, batch_size)["embeddings"] for run in sides.values()))
        rates: dict[str, list[float]] = {name: [] for name in sides}
        for number in range(args.rounds):
            for name in sorted(sides, reverse=number % 2 == 1):
                rates[name].append(len(seqs) / sides[name](seqs, batch_size)["seconds"])
                log.info("round %d, %s: %.1f proteins/s", number + 1, name, rates[name][-1])
    medians = {name: statistics.median(values) for name, values in rates.items()}
    ratios = [ours / theirs for theirs, ours in zip(*rates.values(), strict=True)]
    print_json(
        {
            "proteins": len(seqs),
            "seq_len": args.seq_len,
            "official_batch_size": batch_size,
            "proteins_per_second": {name: spread(values) for name, values in rates.items()},
            "ratio_of_medians": round(medians["port"] / medians["official"], 2),
            "ratio_by_round": spread(ratios),
            "relative_l2": gap.relative_l2,
            "outputs_agree": gap.within(FP32),
        }
    )
    return DONE if gap.within(FP32) else CHECK_FAILED


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("input", metavar="INPUT", help="FASTA, CSV or TSV")
    parser.add_argument("--proteins", type=positive_int, default=256, help="default: 256")
    parser.add_argument("--seq-len", type=positive_int, default=512, help="default: 512")
    parser.add_argument("--rounds", type=positive_int, default=9, help="default: 9")
    sys.exit(run_command(benchmark, parser.parse_args()))
