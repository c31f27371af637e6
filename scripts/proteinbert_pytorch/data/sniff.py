"""Tells from its first bytes what a file is, since names mislead."""

from pathlib import Path

ZIP_MAGIC = b"PK\x03\x04"
OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
HDF5_MAGIC = b"\x89HDF"
HEAD_BYTES = 512


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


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
