"""Loads the model that the shared options describe."""

import argparse
import contextlib
from collections.abc import Iterator

from ..convert_weights import build_model, read_weights
from ..device import select_device
from ..distributed import World, joined
from ..model import ProteinBERT
from ..weights.arrays import Weights


@contextlib.contextmanager
def open_model(args: argparse.Namespace) -> Iterator[tuple[Weights, ProteinBERT, World]]:
    device = select_device(args.device, announce=True)
    weights = read_weights(args.weights)
    model = build_model(weights).to(device)
    with joined(device) as world:
        yield weights, model, world
