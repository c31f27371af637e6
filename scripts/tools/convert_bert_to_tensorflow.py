#!/usr/bin/env python3
"""Convert a PyTorch BERT to the checkpoint, bert_config.json and vocab.txt of Google's BERT code.

Run `bash setup.sh --bert` first. It prints, as JSON, what it wrote and what it left out.

example:
  .venv-tf/bin/python scripts/tools/convert_bert_to_tensorflow.py \\
      --input google-bert/bert-base-uncased --output bert_tf
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli.running import DONE, make_parser, print_json, run_command


def main(args: argparse.Namespace) -> int:
    from proteinbert_pytorch.bert import require
    from proteinbert_pytorch.bert.convert import convert_bert

    require(".venv-tf", "tensorflow", "safetensors", "huggingface_hub")
    print_json(convert_bert(args.input, args.output))
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "--input",
        metavar="NAME|FOLDER",
        required=True,
        help="a name on the Hugging Face hub, or a folder from save_pretrained",
    )
    parser.add_argument("--output", metavar="FOLDER", required=True, help="a new or empty folder")
    sys.exit(run_command(main, parser.parse_args()))
