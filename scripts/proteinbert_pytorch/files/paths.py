"""Finds and checks the files that users name."""

import hashlib
import os
from pathlib import Path

from ..errors import ProteinBertError
from ..runtime.host import local_rank

PathLike = str | os.PathLike[str]
STDIN = Path("/dev/stdin")


def models_dir() -> Path:
    return Path(os.environ.get("PROTEINBERT_MODELS_DIR") or "~/proteinbert_models").expanduser()


def input_path(path: PathLike, what: str) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise ProteinBertError(f"{what} {found} does not exist")
    if found.is_dir():
        raise ProteinBertError(f"{what} {found} is a folder, not a file")
    return found


def sequences_path(path: PathLike) -> Path:
    """`-` is standard input."""
    source = STDIN if str(path) == "-" else input_path(path, "the input")
    if local_rank() is not None and (source == STDIN or not source.is_file()):
        raise ProteinBertError(f"under torchrun the input must be a file, and {path} is not")
    return source


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
