"""Fetches a file whose SHA-256 is known from the first source that has it."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlparse

import pooch
import requests

from ..errors import ProteinBertError, bullet_list
from .formats import describe_failed_download, read_head
from .outputs import atomic_output
from .paths import file_sha256

log = logging.getLogger(__name__)


class UnavailableError(ProteinBertError):
    """A file is not here, and no source offered it. A damaged file is another matter."""


class _SourceFailedError(Exception):
    pass


class _WrongFileError(_SourceFailedError):
    pass


def check_mirror(mirror: str) -> str:
    parts = urlparse(mirror)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ProteinBertError(
            f"the mirror must be an http or https URL, not {mirror!r}. "
            "For local files, use --weights or --data-dir"
        )
    return mirror


def fetch(
    urls: Sequence[str], sha256: str, target: Path, *, timeout: float, force: bool = False
) -> bool:
    """Leave the verified file at `target`. True if it was downloaded, False if already there."""
    if target.exists():
        if file_sha256(target) == sha256:
            return False
        if not force:
            raise ProteinBertError(
                f"{target} exists, but its SHA-256 is not {sha256}. "
                "Move it away, or pass --force to replace it"
            )
    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    kind: type[ProteinBertError] = UnavailableError
    for url in urls:
        log.info("downloading %s", url)
        try:
            with atomic_output(target) as partial:
                _download(url, partial, timeout)
                _verify(partial, sha256)
        except _SourceFailedError as error:
            failures.append(f"{url}: {error}")
            if isinstance(error, _WrongFileError):
                kind = ProteinBertError
        else:
            return True
    raise kind(
        f"could not download {target.name}:\n{bullet_list(failures)}\n"
        f"Pass --mirror URL, or fetch the file elsewhere and save it as {target}"
    )


def _download(url: str, partial: Path, timeout: float) -> None:
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=timeout)
    try:
        downloader(url, str(partial), None)
    except requests.Timeout as error:
        raise _SourceFailedError(f"no answer within {timeout:g} s") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _SourceFailedError("the download was cut off") from error
    except requests.RequestException as error:
        raise _SourceFailedError(error) from error


def _verify(path: Path, sha256: str) -> None:
    found = file_sha256(path)
    if found != sha256:
        kind = describe_failed_download(read_head(path)) or f"{path.stat().st_size} bytes"
        raise _WrongFileError(f"the answer is {kind}, with SHA-256 {found}, not {sha256}")
