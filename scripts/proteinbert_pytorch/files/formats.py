"""Kinds of file: those that the bundle writes, with their versions, and how to tell others."""

import itertools
import pickletools
import zipfile
from pathlib import Path

from ..errors import ProteinBertError

WEIGHTS = "proteinbert-pytorch"
RUN = "proteinbert-run"
EMBEDDINGS = "proteinbert-embeddings"
PREDICTIONS = "proteinbert-predictions"
TRACE = "proteinbert-trace"
ATTENTION = "proteinbert-attention"
RECORDING = "proteinbert-recording"
DEMO = "proteinbert-demo"
PACK = "proteinbert-pack"
MODEL_TRACE = "proteinbert-model-trace"
CUSTOM_MODEL = "proteinbert-custom-model"
DOCTOR_REPORT = "proteinbert-doctor-report"
SAFETENSORS = "proteinbert-safetensors"
ONNX = "proteinbert-onnx"
PARQUET = "proteinbert-parquet"

VERSIONS = {
    WEIGHTS: 1,
    RUN: 2,
    EMBEDDINGS: 1,
    PREDICTIONS: 1,
    TRACE: 1,
    ATTENTION: 1,
    RECORDING: 1,
    DEMO: 1,
    PACK: 1,
    MODEL_TRACE: 1,
    CUSTOM_MODEL: 1,
    DOCTOR_REPORT: 1,
    SAFETENSORS: 1,
    ONNX: 1,
    PARQUET: 1,
}


def stamp(name: str) -> dict[str, str | int]:
    return {"format": name, "format_version": VERSIONS[name]}


def check_version(name: str, found: object) -> None:
    if found not in range(1, VERSIONS[name] + 1):
        raise ProteinBertError(
            f"it has format version {found}, and this release reads up to version "
            f"{VERSIONS[name]}. Update the bundle"
        )


PARQUET_MAGIC = b"PAR1"
ZIP_MAGIC = b"PK\x03\x04"
OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
HDF5_MAGIC = b"\x89HDF"
HEAD_BYTES = 512


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def is_safetensors(head: bytes) -> bool:
    """It has no magic: it starts with the length of a JSON header, in eight bytes."""
    return head[4:9] == b"\0\0\0\0{"


def describe_failed_download(head: bytes) -> str | None:
    """What a download gave in place of the file, if it is one of the usual things."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "empty"
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if text.startswith(b"<") and any(tag in text for tag in (b"html", b"<head", b"<body")):
        return "an HTML page"
    return None


def stored_text(path: Path, key: str) -> str | None:
    """Read a text field of one of our .pt files, without torch and without running the pickle."""
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as file:
                texts = (text for _, text, _ in pickletools.genops(file) if isinstance(text, str))
                return next(value for found, value in itertools.pairwise(texts) if found == key)
    except (zipfile.BadZipFile, StopIteration, ValueError):
        return None
