"""A loopback copy of PyPI whose wheels hold only their real metadata, so pip resolves in seconds.

PyPI has no `torch==X+cpu`. In its place this offers PyPI's torch X without its CUDA requirements.
"""

import contextlib
import functools
import io
import json
import re
import threading
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urljoin

import requests
from requests.adapters import HTTPAdapter, Retry

_JSON = "application/vnd.pypi.simple.v1+json"
_CUDA_REQUIREMENT = re.compile(r"^Requires-Dist: (nvidia|cuda|triton).*\n", re.MULTILINE)
_OPTIONAL_REQUIREMENT = re.compile(r"^Requires-Dist: (?!nvidia).*\bextra ?==.*\n", re.MULTILINE)
_SECONDS = 60


def _once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like functools.cache, but threads that ask together share one call."""
    cached, locks = functools.cache(function), defaultdict(threading.Lock)

    def call(*arguments: Any) -> Any:
        with locks[arguments]:
            return cached(*arguments)

    return call


class HollowIndex:
    def __init__(self, upstream: str) -> None:
        self._upstream, self._session = upstream.rstrip("/"), requests.Session()
        retry = Retry(total=4, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))
        self._session.mount("https://", HTTPAdapter(max_retries=retry, pool_maxsize=32))

    @_once
    def wheels(self, project: str) -> dict[str, dict[str, Any]]:
        """The index's records of a project's wheels, by file name."""
        page = f"{self._upstream}/{project}/"
        answer = self._session.get(page, headers={"Accept": _JSON}, timeout=_SECONDS)
        answer.raise_for_status()
        files = [file for file in answer.json()["files"] if file["filename"].endswith(".whl")]
        return {file["filename"]: file | {"url": urljoin(page, file["url"])} for file in files}

    @contextlib.contextmanager
    def serving(self) -> Iterator[str]:
        """Yield a URL. URL/ARCH/3.N/pypi is a machine's index. With cpu for pypi, torch is +cpu."""
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                _, *machine, project, name = unquote(self.path).split("/")
                body = index._wheel(project, name) if name else index._page(project, *machine)
                self.send_response(200)
                self.send_header("Content-Type", "application/zip" if name else _JSON)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    @_once
    def _page(self, project: str, arch: str, python: str, build: str) -> bytes:
        # pip makes the real choice. Leaving out what it would surely reject saves most of its time.
        maybe = re.compile(rf"-(cp{python.replace('.', '')}|abi3|none)-(any|.*linux.*{arch})\.whl")
        files = []
        for name, file in self.wheels(project).items():
            if maybe.search(name):
                kept = {key: file[key] for key in ("requires-python", "yanked") if key in file}
                shown = re.sub(r"^(torch-[\d.]+)-", r"\1+cpu-", name) if build == "cpu" else name
                files.append({"filename": shown, "url": shown, "hashes": {}, **kept})
        return json.dumps(
            {"meta": {"api-version": "1.0"}, "name": project, "files": files}
        ).encode()

    @_once
    def _wheel(self, project: str, name: str) -> bytes:
        metadata = self._metadata(project, name.replace("+cpu", ""))
        # Only CUDA's libraries are ever asked for as extras, and pip is slow to read the others.
        metadata = _OPTIONAL_REQUIREMENT.sub("", metadata)
        if "+cpu" in name:
            metadata = _CUDA_REQUIREMENT.sub("", metadata)
            metadata = re.sub(r"^Version: \S+", r"\g<0>+cpu", metadata, count=1, flags=re.MULTILINE)
        folder, contents = "-".join(name.split("-")[:2]) + ".dist-info", io.BytesIO()
        with zipfile.ZipFile(contents, "w") as archive:
            archive.writestr(f"{folder}/METADATA", metadata)
            archive.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\n")
        return contents.getvalue()

    @_once
    def _metadata(self, project: str, name: str) -> str:
        file = self.wheels(project)[name]
        answer = self._session.get(f"{file['url']}.metadata", timeout=_SECONDS)
        if answer.ok:
            return answer.content.decode()
        with zipfile.ZipFile(_RemoteFile(self._session, file["url"], file["size"])) as archive:
            (member,) = filter(re.compile(r"[^/]+-info/METADATA").fullmatch, archive.namelist())
            return archive.read(member).decode()


class _RemoteFile(io.RawIOBase):
    """Reads only the parts of a wheel that zipfile asks for."""

    def __init__(self, session: requests.Session, url: str, size: int) -> None:
        self._session, self._url, self._size, self._position = session, url, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, count: int = -1) -> bytes:
        end = self._size if count < 0 else min(self._size, self._position + count)
        if end <= self._position:
            return b""
        headers = {"Range": f"bytes={self._position}-{end - 1}"}
        answer = self._session.get(self._url, headers=headers, timeout=_SECONDS)
        answer.raise_for_status()
        part = answer.content if answer.status_code == 206 else answer.content[self._position : end]
        self._position = end
        return part
