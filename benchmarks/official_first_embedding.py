"""The shortest official program that writes an embedding: WEIGHTS.pkl SEQUENCE LAYER OUTPUT.npz."""

import sys

import numpy as np
import tensorflow as tf
from proteinbert import load_pretrained_model_from_dump
from proteinbert.conv_and_global_attention_model import create_model

weights, seq, layer, output = sys.argv[1:]
generator, encoder = load_pretrained_model_from_dump(weights, create_model)
model = generator.create_model(512, compile=False)
embedder = tf.keras.Model(model.inputs, model.get_layer(layer).output)
np.savez(output, embeddings=embedder(encoder.encode_X([seq], 512)))
