"""The published weights: where they come from, and where they are kept."""

from pathlib import Path
from urllib.parse import urlparse

from ..errors import ProteinBertError
from ..files.paths import models_dir

FILE_NAME = "epoch_92400_sample_23500000.pkl"
FILE_SHA256 = "cffb53e237e49fa91f19a4c8bc0898dcfd75fd12eab7833d6e95b36c02ebacbf"
SOURCES = (
    f"https://zenodo.org/records/10371965/files/full_go_{FILE_NAME}",
    f"https://zenodo.org/records/10371965/files/{FILE_NAME}",
    f"https://media.githubusercontent.com/media/Brandes-Lab/proteinbert_data_files/master/{FILE_NAME}",
)
HOW_TO_GET = (
    f"To get the published weights, run `proteinbert download`, or fetch {SOURCES[0]} "
    "and run `bash setup.sh --weights FILE`"
)


def pickle_path() -> Path:
    return models_dir() / FILE_NAME


def converted_path() -> Path:
    return models_dir() / "proteinbert_pytorch.pt"


def supplied_path() -> Path:
    """`setup.sh --weights` keeps a copy of any other pickle here."""
    return models_dir() / "supplied.pkl"


def default_pickle() -> Path:
    """Return the published pickle or, failing that, the supplied one."""
    return first_installed(pickle_path(), supplied_path())


def first_installed(*candidates: Path) -> Path:
    for path in candidates:
        if path.exists():
            return path
    raise ProteinBertError(
        f"no weights at {' or '.join(map(str, candidates))}. {HOW_TO_GET}. "
        "To try things out on untrained weights, name `seeded` in place of a file"
    )


def mirror_url(mirror: str) -> str:
    """`mirror` is the file's own URL, or that of a folder holding it under the published name."""
    return mirror if urlparse(mirror).path.endswith(".pkl") else f"{mirror.rstrip('/')}/{FILE_NAME}"
