#!/usr/bin/env python3
"""Time and peak memory of `proteinbert embed` to HDF5, for 5,000 proteins and for 50,000.

The proteins are random and distinct. It prints a JSON line a run.

example:
  .venv/bin/python benchmarks/scaling.py --residues 70 -- --weights seeded --per-residue
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from proteinbert_pytorch.cli.options import positive_int
from proteinbert_pytorch.cli.running import DONE, make_parser, run_command
from proteinbert_pytorch.sequences.variants import STANDARD_RESIDUES


def measure(n_proteins: int, n_residues: int, options: list[str]) -> dict[str, int]:
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        fasta, output = Path(folder, "in.fasta"), Path(folder, "out.h5")
        seqs = ("".join(draw.choices(STANDARD_RESIDUES, k=n_residues)) for _ in range(n_proteins))
        fasta.write_text("".join(f">p{number}\n{seq}\n" for number, seq in enumerate(seqs)))
        embed = ["proteinbert_pytorch", "embed", str(fasta), "--output", str(output), *options]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", *embed], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise ChildProcessError("embed failed; its reason is above")
        return {
            "proteins": n_proteins,
            "seconds": round(time.perf_counter() - start),
            "peak_mb": usage.ru_maxrss >> 10,
            "output_mb": output.stat().st_size >> 20,
        }


def benchmark(args: argparse.Namespace) -> int:
    for n_proteins in (5_000, 50_000):
        print(json.dumps(measure(n_proteins, args.residues, args.options)), flush=True)
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--residues", type=positive_int, default=70, help="default: 70")
    parser.add_argument("options", nargs="*", help="for embed, after --")
    sys.exit(run_command(benchmark, parser.parse_args()))
