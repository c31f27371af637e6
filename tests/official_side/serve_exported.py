"""Run in .venv-tf: existing TensorFlow code, given exported files. It uses none of the bundle."""

import json
import pickle
import sys
from pathlib import Path

import pandas as pd
from proteinbert import InputEncoder, evaluate_by_len

for job in json.loads(Path(sys.argv[1]).read_text()):
    generator = pickle.loads(Path(job["model"]).read_bytes())
    encoder = InputEncoder(generator.pretraining_model_generator.n_annotations)
    model = generator.create_model(256)
    table, confusion = evaluate_by_len(
        generator,
        encoder,
        generator.output_spec,
        pd.Series(job["seqs"]),
        pd.Series(job["labels"]),
        start_seq_len=128,
    )
    answer = {
        "outputs": model(encoder.encode_X(job["seqs"], 256)).numpy().tolist(),
        "table": table.reset_index().values.tolist(),
        "confusion": None if confusion is None else confusion.values.tolist(),
    }
    Path(job["model"]).with_suffix(".json").write_text(json.dumps(answer))
