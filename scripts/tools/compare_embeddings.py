#!/usr/bin/env python3
"""Compare the two get_embeddings files: `proteinbert compare` as a script, with defaults.

It needs only NumPy, so either environment runs it.

examples:
  python scripts/tools/compare_embeddings.py
  python scripts/tools/compare_embeddings.py trace_gpu.npz trace_npu.npz
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli.commands import compare
from proteinbert_pytorch.cli.running import make_parser, run_command

if __name__ == "__main__":
    parser = make_parser(__doc__)
    compare.add_arguments(parser, defaults=("embeddings_gpu.npz", "embeddings_npu.npz"))
    sys.exit(run_command(compare.run, parser.parse_args()))
