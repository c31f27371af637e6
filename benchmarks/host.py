#!/usr/bin/env python3
"""Time and peak memory of the whole `proteinbert embed` command, with a near-empty network.

What is left is the host's work, which caps any accelerator: reading, batching and writing. The
proteins are random and distinct, their ids are in no order, and each gets 512 values. It prints a
JSON line for each output. It needs an otherwise idle machine.

examples:
  .venv/bin/python benchmarks/host.py --against 3561908
  .venv/bin/python benchmarks/host.py --proteins 2000000 --formats parquet --rounds 1
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from proteinbert_pytorch.cli.options import positive_int
from proteinbert_pytorch.cli.running import DONE, make_parser, run_command
from proteinbert_pytorch.sequences.variants import STANDARD_RESIDUES
from proteinbert_pytorch.spec.architecture import ModelConfig
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.seeded import seeded_weights
from timing import alternate, spread

ROOT = Path(__file__).resolve().parents[1]
# Its 512 annotations make the output as wide as the published network's, for almost no work.
NEAR_EMPTY = ModelConfig(512, d_seq=4, d_global=4, n_blocks=1, n_heads=1, d_key=4, kernel_size=1)
OPTIONS = ("--weights", "weights.pkl", "--layer", "output-annotations", "--device", "cpu")
FORMATS = ("h5", "npz", "parquet")


def write_proteins(path: Path, n_proteins: int, n_residues: int) -> None:
    draw, letters = np.random.default_rng(0), np.array(list(STANDARD_RESIDUES), "S1")
    with path.open("wb") as file:
        for number in draw.permutation(n_proteins):
            residues = letters[draw.integers(len(letters), size=n_residues)].tobytes()
            file.write(b">protein_%d\n%s\n" % (number, residues))


def embed(folder: Path, source: Path, suffix: str, sizes: dict[str, int]) -> float:
    """Return the seconds, and note the sizes."""
    output = folder / f"out.{suffix}"
    command = [sys.executable, "-m", "proteinbert_pytorch", "embed", "in.fasta", *OPTIONS]
    environment = os.environ | {"PYTHONPATH": str(source / "scripts")}
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--output", output.name], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise ChildProcessError(f"embed failed: {(folder / 'log').read_text()[-500:]}")
    sizes |= {"peak_mb": usage.ru_maxrss >> 10, "output_mb": output.stat().st_size >> 20}
    output.unlink()
    return seconds


def benchmark(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_proteins(folder / "in.fasta", args.proteins, args.residues)
        write_official(seeded_weights(NEAR_EMPTY), folder / "weights.pkl")
        jobs = {f"now, {suffix}": (ROOT, suffix) for suffix in args.formats}
        if args.against:
            archive = subprocess.check_output(["git", "archive", args.against, "scripts"], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
            jobs |= {f"{args.against}, {suffix}": (folder, suffix) for suffix in ("h5", "npz")}
        sizes: dict[str, dict[str, int]] = {name: {} for name in jobs}
        runs = {name: partial(embed, folder, *job, sizes[name]) for name, job in jobs.items()}
        for name, seconds in alternate(runs, args.rounds).items():
            rates = spread([args.proteins / each for each in seconds])
            print(json.dumps({"work": name, "a_second": rates, **sizes[name]}), flush=True)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--proteins", type=positive_int, default=200_000, help="default: 200000")
    parser.add_argument("--residues", type=positive_int, default=70, help="default: 70")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--rounds", type=positive_int, default=3, help="default: 3")
    parser.add_argument("--against", metavar="COMMIT", help="also time that commit's HDF5 and npz")
    sys.exit(run_command(benchmark, parser.parse_args()))
