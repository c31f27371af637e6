"""Loads the fine-tuned model that the shared options describe."""

import argparse

from ..convert_weights import build_model, read_weights
from ..device import select_device
from ..predictor import Predictor
from ..weights.arrays import Weights


def open_predictor(args: argparse.Namespace) -> tuple[Weights, Predictor]:
    device = select_device(args.device, announce=True)
    weights = read_weights(args.weights)
    model = build_model(weights).to(device)
    return weights, Predictor(model, seq_len=args.seq_len, precision=args.precision)
