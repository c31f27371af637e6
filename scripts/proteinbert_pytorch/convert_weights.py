"""From a weights file of either kind to a PyTorch model, with no TensorFlow."""

import torch

from .files.formats import ZIP_MAGIC, read_head
from .files.paths import PathLike
from .model import ProteinBERT
from .weights import published
from .weights.arrays import Weights
from .weights.custom_models import is_custom_model, read_custom_model
from .weights.match_shapes import Hints
from .weights.pt_file import blank_model, read_checkpoint, to_state_dict
from .weights.seeded import SEEDED
from .weights.tensorflow_files import read_official, weights_path


def convert_tf_to_pytorch(
    pkl_path: PathLike, *, dilation: int | None = None
) -> tuple[ProteinBERT, int]:
    """Build the model from a file of TensorFlow weights, with no TensorFlow.

    Args:
        pkl_path: an official pickle, Keras HDF5 weights, or "seeded".
        dilation: of the wide convolution, which most files do not record. The default is 5.

    Returns:
        The model, on the CPU, and its number of annotations.

    Example:
        >>> model, n_annotations = convert_tf_to_pytorch("seeded")
        >>> n_annotations
        8943
    """
    weights = read_official(pkl_path, Hints(dilation))
    return build_model(weights), weights.config.n_annotations


def read_weights(source: PathLike | None = None) -> Weights:
    """Read a weights file of any kind, told apart by content; `seeded`; or the default."""
    if source is None:
        source = published.first_installed(
            published.converted_path(), published.pickle_path(), published.supplied_path()
        )
    if source != SEEDED:
        path = weights_path(source)
        if read_head(path).startswith(ZIP_MAGIC):
            return read_checkpoint(path)
    return read_official(source)


def load_model(source: PathLike | None, device: torch.device) -> ProteinBERT:
    """Build the model in any weights file, with any layers of the user's own."""
    if is_custom_model(source):
        return read_custom_model(weights_path(str(source))).to(device)
    return build_model(read_weights(source)).to(device)


def build_model(weights: Weights) -> ProteinBERT:
    weights.announce()
    model = blank_model(weights.config, weights.head)
    model.load_state_dict(to_state_dict(weights), assign=True)
    model.absent, model.origin, model.loaded_sha256 = weights.absent, weights.origin, weights.sha256
    return model.eval()
