"""Fetches a file whose SHA-256 is known from the first source that has it."""

import itertools
import logging
import time
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from .. import __version__
from ..errors import ProteinBertError, bullet_list
from .formats import HEAD_BYTES, describe_failed_download, read_head
from .outputs import atomic_output
from .paths import file_sha256

log = logging.getLogger(__name__)

_HEADERS = {
    "User-Agent": f"proteinbert-pytorch/{__version__}",  # Zenodo has refused the default one
    "Accept-Encoding": "identity",  # so that a range counts the file's own bytes
}
_BUSY = (408, 429, 500, 502, 503, 504)
_RETRIES = 3
_PAUSE_SECONDS = 0.5  # it doubles with each retry
_LONGEST_PAUSE_SECONDS = 60
_CHUNK_BYTES = 1 << 16


class UnavailableError(ProteinBertError):
    """A file is not here, and no source offered it. A damaged file is another matter."""


class _SourceFailedError(Exception):
    pass


class _WrongFileError(_SourceFailedError):
    pass


class _BrokenOffError(_SourceFailedError):
    """Another try may get further."""


class _RetryWhileBusy(Retry):
    def get_retry_after(self, response: Any) -> float | None:
        """A server may ask for hours, in which the next source could have answered."""
        asked = super().get_retry_after(response)
        return asked and min(asked, _LONGEST_PAUSE_SECONDS)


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
    # What has arrived stays here, for the next source or the next run.
    arrived = target.resolve().with_name(f".{target.name}.download")
    failures = []
    kind: type[ProteinBertError] = UnavailableError
    for url in urls:
        log.info("downloading %s", url)
        try:
            with atomic_output(target) as whole:
                _download_verified(url, sha256, arrived, timeout)
                arrived.replace(whole)
        except _SourceFailedError as error:
            failures.append(f"{url}: {error}")
            if isinstance(error, _WrongFileError):
                kind = ProteinBertError
        else:
            return True
    if _size(arrived):
        failures.append(f"{_size(arrived):,} bytes are kept, and the next run goes on from there")
    raise kind(
        f"could not download {target.name}:\n{bullet_list(failures)}\n"
        f"Pass --mirror URL, or fetch the file elsewhere and save it as {target}"
    )


def _download_verified(url: str, sha256: str, arrived: Path, timeout: float) -> None:
    had_a_start = _size(arrived) > 0
    _download(url, arrived, timeout)
    if had_a_start and file_sha256(arrived) != sha256:
        log.info("the part from an earlier try was wrong: starting again")
        arrived.unlink()
        _download(url, arrived, timeout)
    if (found := file_sha256(arrived)) != sha256:
        kind = describe_failed_download(read_head(arrived)) or f"{_size(arrived)} bytes"
        arrived.unlink()
        raise _WrongFileError(f"the answer is {kind}, with SHA-256 {found}, not {sha256}")


def _download(url: str, arrived: Path, timeout: float) -> None:
    """Go on after a broken connection, until several tries in a row get no further."""
    furthest, n_fruitless = _size(arrived), 0
    while True:
        try:
            return _request_rest(url, arrived, timeout)
        except _BrokenOffError as error:
            n_fruitless = 0 if _size(arrived) > furthest else n_fruitless + 1
            furthest = max(furthest, _size(arrived))
            if n_fruitless == _RETRIES:
                raise
            log.info("%s: trying again", error)
            time.sleep(_PAUSE_SECONDS * 2**n_fruitless)


def _request_rest(url: str, arrived: Path, timeout: float) -> None:
    start = _size(arrived)
    headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    try:
        with _session().get(url, headers=headers, stream=True, timeout=timeout) as answer:
            if start and answer.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # nothing is left, and the SHA-256 will tell whether all is here
            answer.raise_for_status()
            _save(answer, arrived)
    except requests.ConnectTimeout as error:
        # Before any byte, this is a firewall, and more tries would only add minutes.
        kind = _BrokenOffError if start else _SourceFailedError
        raise kind(f"no answer within {timeout:g} s") from error
    except requests.Timeout as error:
        raise _BrokenOffError(f"no answer within {timeout:g} s") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise _BrokenOffError("the download was cut off") from error
    except requests.ConnectionError as error:
        raise _BrokenOffError(error) from error
    except requests.RequestException as error:
        raise _SourceFailedError(error) from error


def _session() -> requests.Session:
    retry = _RetryWhileBusy(
        total=_RETRIES,
        connect=0,  # `_download` retries these two, from where the file has got to
        read=False,
        status_forcelist=_BUSY,
        backoff_factor=_PAUSE_SECONDS,
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _save(answer: requests.Response, arrived: Path) -> None:
    chunks = answer.iter_content(_CHUNK_BYTES)
    first = next(chunks, b"")
    start = _size(arrived)
    if answer.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server ignores ranges
        if start and (kind := describe_failed_download(first[:HEAD_BYTES])):
            raise _WrongFileError(f"the answer is {kind}")  # which must not replace a good part
        start = 0
    elif not answer.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
        arrived.unlink(missing_ok=True)
        raise _BrokenOffError("the server sent another part than the one asked for")
    length = answer.headers.get("Content-Length", "")
    total = start + int(length) if length.isdigit() else None
    bar = tqdm(total=total, initial=start, unit="B", unit_scale=True, leave=False, disable=None)
    with bar, arrived.open("ab" if start else "wb") as file:
        for chunk in itertools.chain([first], chunks):
            bar.update(file.write(chunk))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
