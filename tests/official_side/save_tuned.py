"""Run in .venv-tf: fine-tune with the official package, and save in each way that people do."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from proteinbert import FinetuningModelGenerator, OutputSpec, OutputType, finetune
from proteinbert.conv_and_global_attention_model import get_model_with_hidden_layers_as_outputs

from proteinbert_pytorch.tf_reference.official import Official

SEQ_LEN = 64


def two_layers_on_top(model):
    seq, glob = model.output
    return tf.keras.Model(model.input, [seq, tf.keras.layers.Dense(7, name="bottleneck")(glob)])


SHAPING = {"all": get_model_with_hidden_layers_as_outputs, "outputs": None}
SHAPING["custom"] = two_layers_on_top

official = Official(sys.argv[1])
for job in json.loads(Path(sys.argv[2]).read_text()):
    folder = Path(job["folder"])
    spec = OutputSpec(OutputType(job["per_residue"], job["kind"]), job["classes"])
    generator = FinetuningModelGenerator(official.generator, spec, SHAPING[job["reads"]])
    seqs, labels = pd.Series(job["seqs"]), pd.Series(job["labels"])
    recipe = {"max_epochs_per_stage": 1, "lr": 1e-2, "n_final_epochs": 0, "batch_size": 4}
    finetune(
        *(generator, official.encoder, spec, seqs, labels),
        seq_len=SEQ_LEN,
        begin_with_frozen_pretrained_layers=False,
        **recipe,
    )
    (folder / "generator").write_bytes(pickle.dumps(generator))
    (folder / "list").write_bytes(pickle.dumps(generator.model_weights))
    (folder / "pair").write_bytes(
        pickle.dumps((generator.model_weights, generator.optimizer_weights))
    )
    generator.optimizer_weights = None  # restoring it costs another training step
    model = generator.create_model(SEQ_LEN)
    model.save_weights(folder / "by_name.h5")
    model.save_weights(folder / "by_class.weights.h5")
    if job["saved_model"]:
        model.save(folder / "saved_model")
    inputs = official.encode(job["seqs"], SEQ_LEN)
    last_norm = model.get_layer("seq-merge2-norm-block2").output
    outputs, hidden = tf.keras.Model(model.input, [model.output, last_norm])(inputs)
    np.savez(folder / "expected.npz", outputs=outputs, hidden=hidden)
