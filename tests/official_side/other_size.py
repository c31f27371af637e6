"""Run in .venv-tf: a network that the official package builds, fills and pickles by itself."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from proteinbert.conv_and_global_attention_model import create_model
from proteinbert.model_generation import tokenize_seqs

request = json.loads(sys.argv[1])
model = create_model(40, 26, request["n_annotations"], **request["sizes"])
random = np.random.RandomState(7)
model.set_weights([w + random.uniform(-0.3, 0.3, w.shape) for w in model.get_weights()])
with Path(request["output"]).open("wb") as file:
    optimizer_state = [np.int64(3), *model.get_weights()]
    pickle.dump((request["n_annotations"], model.get_weights(), optimizer_state), file)
report = {
    "weights": [[w.name.removesuffix(":0"), list(w.shape)] for w in model.weights],
    "tokens": tokenize_seqs(request["seqs"], 40).tolist(),
}
print(json.dumps(report))
