"""Run in .venv-tf: the official noise, and three steps of pretraining on one batch of it."""

import sys

import numpy as np
from proteinbert.pretraining import EpochGenerator

from proteinbert_pytorch.tf_reference.official import Official

official, given = Official(sys.argv[1]), np.load(sys.argv[2])
np.random.seed(0)
tokens = official.encode(given["seqs"].tolist(), 48)[0]
inputs, truth, weights = EpochGenerator()._encode_epoch(tokens, given["annotations"])
model = official.generator.create_model(48)
losses = [model.train_on_batch(inputs, truth, weights)[0] for _ in range(3)]
np.savez(sys.argv[3], tokens=inputs[0], annotations=inputs[1], true_tokens=tokens, losses=losses)
