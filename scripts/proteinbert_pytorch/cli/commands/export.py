"""Write a model as safetensors, as ONNX, or as a pickle for the official TensorFlow package.

  F.safetensors  the whole model, which works wherever --weights does
  F.onnx         a graph from tokens to predictions or, with no head, to embeddings. It is checked
                 with ONNX Runtime first, and needs the `onnx` extra
  F.pkl          for load_pretrained_model_from_dump or, if it is fine-tuned, for pickle.load

example:
  proteinbert export --weights run/model.pt --output model.safetensors
"""

import argparse
import importlib.util
import shlex
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import ProteinBertError
from .. import options
from ..running import CHECK_FAILED, DONE, print_json

if TYPE_CHECKING:
    from ...weights.arrays import Weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_weights(parser)
    options.add_output(parser, "F.pkl|F.safetensors|F.onnx")
    parser.add_argument(
        "--backbone", action="store_true", help="leave a fine-tuned model's head out"
    )


def run(args: argparse.Namespace) -> int:
    from ...convert_weights import read_weights
    from ..arguments import check_output

    writers = {".pkl": _pickle, ".safetensors": _safetensors, ".onnx": _onnx}
    target = check_output(args, args.output, writers)
    weights = read_weights(args.weights)
    weights.announce()
    weights = replace(weights, head=None) if args.backbone else weights
    report = writers[target.suffix.lower()](weights, target)
    about = {
        "task": weights.head and asdict(weights.head.task),
        "weights_origin": weights.origin,
        "weights_sha256": weights.sha256,
    }
    print_json({"output": str(target), **report, **about})
    return DONE if report.get("passed", True) else CHECK_FAILED


def _pickle(weights: "Weights", target: Path) -> dict[str, Any]:
    from ...weights.export import official_sizes, write_generator, write_official

    (write_generator if weights.head else write_official)(weights, target)
    return {
        "load_with": "pickle.load" if weights.head else "load_pretrained_model_from_dump",
        "n_annotations": weights.config.n_annotations,
        "create_model_kwargs": official_sizes(weights.config),
    }


def _safetensors(weights: "Weights", target: Path) -> dict[str, Any]:
    from ...weights.safetensors_file import write_safetensors

    write_safetensors(weights, target)
    return {"load_with": "--weights", "config": asdict(weights.config)}


def _onnx(weights: "Weights", target: Path) -> dict[str, Any]:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        install = shlex.join([sys.executable, "-m", "pip", "install", "onnx", "onnxruntime"])
        raise ProteinBertError(f"an ONNX file needs two optional packages. Run: {install}")
    from ...parity.onnx_export import OnnxMismatchError, write_onnx

    try:
        checked = write_onnx(weights, target)
    except OnnxMismatchError as mismatch:
        print("ONNX Runtime's answers are not ours, so no file was written", file=sys.stderr)
        return {"output": None, **mismatch.report}
    return {"load_with": "ONNX Runtime", "seq_len": weights.first_seq_len, **checked}
