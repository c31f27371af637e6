"""Run in .venv-tf: full-size weights and a trace for each of five seeds."""

import sys
from pathlib import Path

from proteinbert_pytorch.parity.array_files import write_arrays
from proteinbert_pytorch.parity.evidence import record_trace
from proteinbert_pytorch.sequences.records import open_records
from proteinbert_pytorch.tf_reference.official import Official
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.seeded import seeded_weights

with open_records(sys.argv[1]) as records:
    for seed in range(1, 6):
        write_official(seeded_weights(seed=seed), Path(f"{seed}.pkl"))
        write_arrays(record_trace(Official(f"{seed}.pkl"), records, "auto"), Path(f"{seed}.npz"))
