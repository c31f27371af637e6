"""Paths in and out. A file appears under its final name only when it is whole."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import ProteinBertError
from ..launch import local_rank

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


def output_path(path: PathLike, suffixes: Iterable[str], inputs: Iterable[PathLike] = ()) -> Path:
    """Check, before the long work, that `path` can be written and would destroy no input."""
    target, suffixes = Path(path).expanduser(), tuple(suffixes)
    if target.suffix.lower() not in suffixes:
        raise ProteinBertError(f"the output {target} must end in {' or '.join(suffixes)}")
    if target.is_dir():
        raise ProteinBertError(f"the output {target} is a folder, not a file")
    if not target.parent.is_dir():
        raise ProteinBertError(f"the output folder {target.parent} does not exist: make it first")
    if not os.access(target.parent, os.W_OK):
        raise ProteinBertError(f"the output folder {target.parent} is not writable")
    if any(Path(source).expanduser().resolve() == target.resolve() for source in inputs):
        raise ProteinBertError(f"the output {target} is also an input: choose another name")
    return target


@contextlib.contextmanager
def atomic_output(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` only if the block succeeds."""
    target = target.resolve()  # write through a link rather than over it
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ProteinBertError(f"cannot write {target}: {cause}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(contents: object, target: Path) -> None:
    with atomic_output(target) as partial:
        partial.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n", "utf-8")


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
