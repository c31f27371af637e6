#!/usr/bin/env python3
"""Time this port against the official package, ONNX Runtime and plain PyTorch, on the CPU.

All run the seeded weights, after a warm-up, in turns, and their embeddings must agree. The others
get their best batch size, and the port its defaults. It prints a JSON line for each kind of work.
It needs what `bash tests/run.sh` installs, and an otherwise idle machine.

example:
  .venv/bin/python benchmarks/speed.py --data-dir protein_benchmarks --only signalP step
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from proteinbert_pytorch.cli.options import positive_int
from proteinbert_pytorch.cli.running import CHECK_FAILED, DONE, make_parser, run_command
from proteinbert_pytorch.parity.tolerance import TOLERANCES, difference
from proteinbert_pytorch.runtime.device import has_precision
from proteinbert_pytorch.spec.tokens import SeqLen
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.pt_file import write_checkpoint
from proteinbert_pytorch.weights.seeded import seeded_weights
from serving import Ask, contender
from timing import alternate, best_convolution_gflops, spread
from workloads import LAST_LAYER, distinct_proteins, folded_flops

HERE = Path(__file__).resolve().parent
REFERENCE_PYTHON = HERE.parent / ".venv-tf" / "bin" / "python"
WORKS = ("signalP", "ProFET", "500", "fit", "step", "recipe", "start")
BATCH_SIZES = (2, 4, 8, 16, 32, 64)
# ONNX Runtime has no such setting.
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


def rates(seconds: dict[str, list[float]], amount: int) -> dict[str, Any]:
    medians = {name: statistics.median(values) for name, values in seconds.items()}
    by_round = [a / b for a, b in zip(seconds["official"], seconds["port"], strict=True)]
    return {
        "amount": amount,
        "a_second": {name: spread([amount / s for s in each]) for name, each in seconds.items()},
        "times_official": {name: round(medians["official"] / m, 2) for name, m in medians.items()},
        "port_by_round": spread(by_round),
    }


def timed(ask: Ask, job: str, **arguments: Any) -> float:
    return float(ask(job, **arguments)["seconds"])


def best_batch_size(ask: Ask, seqs: list[str], rule: SeqLen) -> int:
    trial = partial(timed, ask, "embed", seqs=seqs, seq_len=rule)
    seconds = alternate({str(size): partial(trial, batch_size=size) for size in BATCH_SIZES}, 2)
    return int(min(seconds, key=lambda size: min(seconds[size])))


def embedding(
    sides: dict[str, Ask], sizes: dict[str, int], seqs: list[str], rule: SeqLen, rounds: int
) -> dict[str, Any]:
    runs = {name: partial(sides[name], batch_size=size) for name, size in sizes.items()}
    runs |= {name: partial(sides[name]) for name in ("folded", "port")}
    if has_precision("bf16", torch.device("cpu")) and "ONEDNN_MAX_CPU_ISA" not in os.environ:
        runs["port bf16"] = partial(sides["port"], precision="bf16")
    runs = {name: partial(run, seqs=seqs, seq_len=rule) for name, run in runs.items()}
    warm_ups = {name: run("embed")["result"] for name, run in runs.items()}
    gaps = {name: difference(warm_ups["official"], found) for name, found in warm_ups.items()}
    seconds = alternate({name: partial(timed, run, "embed") for name, run in runs.items()}, rounds)
    return rates(seconds, len(seqs)) | {
        "batch_sizes": sizes,
        "relative_l2": {name: float(f"{gap.relative_l2:.2g}") for name, gap in gaps.items()},
        "agree": all(
            g.within(TOLERANCES["bf16" if "bf16" in n else "fp32"]) for n, g in gaps.items()
        ),
        "port_gflops": round(folded_flops(seqs, rule) / statistics.median(seconds["port"]) / 1e9),
    }


def training(sides: dict[str, Ask], job: str, rounds: int, **data: Any) -> dict[str, Any]:
    runs = {name: partial(timed, ask, job, **data) for name, ask in sides.items()}
    if job == "steps":  # a recipe builds its models anew, so no warm-up would last
        alternate(runs, 1)
    return rates(alternate(runs, rounds), data["n_records"])


def first_embedding(folder: Path, seq: str, rounds: int) -> dict[str, Any]:
    (folder / "one.fasta").write_text(f">one\n{seq}\n")
    official = [HERE / "official_first_embedding.py", "seeded.pkl", seq, LAST_LAYER, "official.npz"]
    port = ["embed", "one.fasta", "--weights", "seeded.pt", "--device", "cpu", "--output", "p.npz"]

    def run(*command: Any) -> float:
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start

    runs = {
        "official": partial(run, REFERENCE_PYTHON, *official),
        "port": partial(run, sys.executable, "-m", "proteinbert_pytorch", *port),
    }
    alternate(runs, 1)
    return rates(alternate(runs, rounds), 1)


def results(args: argparse.Namespace, sides: dict[str, Ask], folder: Path) -> Iterator[Any]:
    signal = [s for s in distinct_proteins(args.data_dir, "signalP_binary") if len(s) == 70]
    mixed = distinct_proteins(args.data_dir, "ProFET_NP_SP_Cleaved")
    rivals = [name for name in sides if name not in ("folded", "port")]
    padded = {}
    if {"signalP", "ProFET", "500"}.intersection(args.only):
        padded = {
            n: best_batch_size(sides[n], signal[:64], 512) for n in ("official", "plain", "onnx")
        }
    for work in args.only:
        if work == "signalP":
            yield embedding(sides, padded, signal[:384], "auto", args.rounds)
        elif work == "ProFET":
            sizes = {name: size for name, size in padded.items() if name != "onnx"}
            yield embedding(sides, sizes, mixed[:192], "auto", args.rounds)
        elif work == "500":
            cut = list(dict.fromkeys(seq[:500] for seq in mixed if len(seq) >= 500))
            yield embedding(sides, padded, cut[:192], "auto", args.rounds)
        elif work == "fit":
            sizes = {name: best_batch_size(sides[name], signal[:128], "fit") for name in rivals}
            yield embedding(sides, sizes, signal[:1024], "fit", args.rounds)
        elif work == "step":
            four = {name: sides[name] for name in ("official", "plain", "folded", "port")}
            yield training(four, "steps", args.rounds, data_dir=args.data_dir, n_records=128)
        elif work == "recipe":
            two = {name: sides[name] for name in ("official", "port")}
            yield training(two, "recipe", args.rounds, data_dir=args.data_dir, n_records=128)
        else:
            yield first_embedding(folder, signal[0], args.rounds)


def benchmark(args: argparse.Namespace) -> int:
    # TensorFlow leaves oneDNN off on older CPUs, and is then slower than it could be.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.update(AVX2 if args.avx2 else {})
    pythons = {"official": str(REFERENCE_PYTHON)}
    pythons |= dict.fromkeys(("plain", "onnx", "folded", "port"), sys.executable)
    pythons |= {"multimolecule": args.multimolecule} if args.multimolecule else {}
    print(json.dumps({"best_convolution_gflops": round(best_convolution_gflops())}), flush=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, weights, agree = Path(scratch), seeded_weights(), True
        write_official(weights, folder / "seeded.pkl")
        write_checkpoint(weights, folder / "seeded.pt")
        sides = {
            name: stack.enter_context(contender(python, name, folder / "seeded.pkl"))
            for name, python in pythons.items()
        }
        for work, result in zip(args.only, results(args, sides, folder), strict=True):
            print(json.dumps({"work": work, **result}), flush=True)
            agree &= result.get("agree", True)
    return DONE if agree else CHECK_FAILED


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--data-dir", metavar="DIR", required=True, help="the benchmarks' folder")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS, help="default: all")
    parser.add_argument("--avx2", action="store_true", help="do without AVX-512")
    parser.add_argument("--rounds", type=positive_int, default=5, help="default: 5")
    parser.add_argument(
        "--multimolecule", metavar="PYTHON", help="an environment that has it, to time it at `fit`"
    )
    sys.exit(run_command(benchmark, parser.parse_args()))
