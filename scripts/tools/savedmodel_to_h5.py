#!/usr/bin/env python3
"""Turn a TensorFlow SavedModel into a weights file that `proteinbert convert` reads.

Run it in .venv-tf. TensorFlow loads the folder, so use it only on models that you trust.

example:
  .venv-tf/bin/python scripts/tools/savedmodel_to_h5.py my_saved_model --output my_model.h5
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from proteinbert_pytorch.cli import options
from proteinbert_pytorch.cli.running import DONE, make_parser, print_json, run_command
from proteinbert_pytorch.errors import ProteinBertError
from proteinbert_pytorch.files.outputs import output_path


def main(args: argparse.Namespace) -> int:
    target, folder = output_path(args.output, [".h5"]), Path(args.folder).expanduser()
    if not (folder / "saved_model.pb").exists():
        raise ProteinBertError(f"{folder} is not a SavedModel: it has no saved_model.pb")

    import tensorflow as tf

    from proteinbert_pytorch.weights.keras_h5 import write_h5

    try:
        variables = tf.saved_model.load(str(folder)).variables
    except Exception as error:  # TensorFlow has many classes for a damaged folder
        raise ProteinBertError(
            f"TensorFlow cannot load {folder} as a Keras model: {error}"
        ) from error
    arrays = {variable.name: variable.numpy() for variable in variables}
    if len(arrays) < len(variables):
        raise ProteinBertError(f"two of the layers in {folder} have the same name")
    write_h5(arrays, target)
    print_json({"output": str(target), "arrays": len(arrays)})
    return DONE


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("folder", metavar="FOLDER", help="the one that holds saved_model.pb")
    options.add_output(parser, "F.h5")
    sys.exit(run_command(main, parser.parse_args()))
