"""From a weights file of either kind to a PyTorch model, with no TensorFlow."""

from .files.formats import ZIP_MAGIC, read_head
from .files.paths import PathLike
from .model import ProteinBERT, TunedProteinBERT
from .spec.architecture import ModelConfig
from .weights import published
from .weights.arrays import Weights
from .weights.match_shapes import Hints
from .weights.pt_file import read_checkpoint, to_state_dict
from .weights.seeded import SEEDED
from .weights.tensorflow_files import read_official, weights_path


def convert_tf_to_pytorch(
    pkl_path: PathLike, *, dilation: int = ModelConfig.dilation
) -> tuple[ProteinBERT, int]:
    """The model in an official pickle, on the CPU, and its number of annotations."""
    weights = read_official(pkl_path, Hints(dilation))
    return build_model(weights), weights.config.n_annotations


def read_weights(source: PathLike | None = None) -> Weights:
    """A converted file or an official pickle, told apart by content; `seeded`; or the default."""
    if source is None:
        source = published.first_installed(published.converted_path(), published.pickle_path())
    if source != SEEDED:
        path = weights_path(source)
        if read_head(path).startswith(ZIP_MAGIC):
            return read_checkpoint(path)
    return read_official(source)


def build_model(weights: Weights) -> ProteinBERT:
    weights.announce()
    config, head = weights.config, weights.head
    model = TunedProteinBERT(config, head) if head else ProteinBERT(config)
    model.load_state_dict(to_state_dict(weights), assign=True)
    model.absent = weights.absent
    return model.eval()
