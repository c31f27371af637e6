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


def table_path(path: PathLike, what: str) -> Path:
    """Like `input_path`, but F.parquet may be a folder of parts."""
    found = Path(path).expanduser()
    return (
        found if found.suffix.lower() == ".parquet" and found.is_dir() else input_path(path, what)
    )


def parquet_files(path: Path) -> list[Path]:
    """List the file itself, or a folder's parts. Names that start with _ or . are not parts."""
    if not path.is_dir():
        return [path]
    parts = [part for part in path.iterdir() if not part.name.startswith(("_", "."))]
    if not parts or not all(part.is_file() for part in parts):
        raise ProteinBertError(f"the folder {path} must hold Parquet files, and no other folders")
    # By length first, so that part-2 comes before part-10.
    return sorted(parts, key=lambda part: (len(part.name), part.name))


def sequences_path(path: PathLike) -> Path:
    """`-` is standard input."""
    source = STDIN if str(path) == "-" else table_path(path, "the input")
    if local_rank() is not None and (source == STDIN or not (source.is_file() or source.is_dir())):
        raise ProteinBertError(f"under torchrun the input must be a file, and {path} is not")
    return source


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
