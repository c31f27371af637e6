"""Embeds a file's records into another file, and can go on after an interruption.

An HDF5 file whose writer was killed may not open at all. So finished embeddings go to a journal,
a plain file that stays readable up to its last whole record. The HDF5 file is written from it.
"""

import contextlib
import fcntl
import hashlib
import itertools
import json
import logging
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import ProteinBertError
from ..runtime.distributed import World
from ..runtime.progress import progress
from .embedder import Embedder
from .writers import Contents, Embedding, write_embeddings

log = logging.getLogger(__name__)


def embed_to_file(embedder: Embedder, contents: Contents, target: Path, world: World) -> None:
    resumable = world.is_main and target.suffix.lower() != ".npz"
    with open_journal(target, contents) if resumable else contextlib.nullcontext() as journal:
        n_done = world.gather(journal.n_done if journal else 0)[0]
        seqs = itertools.islice(contents.records.sequences(), n_done, None)
        with progress(len(contents.records.ids), "proteins", initial=n_done) as bar:
            embeddings = embedder.stream(seqs, bar.update)
            if journal:
                journal.extend(embeddings)
                embeddings = journal.embeddings()
            if world.is_main:
                write_embeddings(target, contents, embeddings)
            else:
                deque(embeddings, maxlen=0)


_CHECKSUM_BYTES = 4


class Journal:
    def __init__(self, file: IO[bytes], contents: Contents) -> None:
        self._file, self._contents, self._width = file, contents, contents.width
        settings = json.dumps([contents.metadata, contents.seq_lens]).encode()
        self._header = b"unfinished embeddings %s\n" % hashlib.sha256(settings).hexdigest().encode()
        file.seek(0)
        if (found := file.read(len(self._header))) != self._header:
            if found:
                log.info("the unfinished run was of other input or settings, so this starts anew")
            file.truncate(0)
            file.write(self._header)
        self.n_done = 0
        end = len(self._header)
        for embedding in self.embeddings():
            self.n_done, end = self.n_done + 1, end + embedding.nbytes + _CHECKSUM_BYTES
        file.truncate(end)
        if self.n_done:
            log.info("resuming after %d of %d records", self.n_done, len(contents.records.ids))

    def extend(self, embeddings: Iterable[Embedding]) -> None:
        for embedding in embeddings:
            values = embedding.astype("<f4").tobytes()
            self._file.write(values + _checksum(values))
            self._file.flush()
            self.n_done += 1

    def embeddings(self) -> Iterator[Embedding]:
        self._file.seek(len(self._header))
        per_residue = self._contents.per_residue
        for length in self._contents.records.lengths:
            values = self._file.read(4 * self._width * (length if per_residue else 1))
            if not values or self._file.read(_CHECKSUM_BYTES) != _checksum(values):
                return
            yield np.frombuffer(values, "<f4").reshape((length, -1) if per_residue else -1)


@contextlib.contextmanager
def open_journal(target: Path, contents: Contents) -> Iterator[Journal]:
    """It is removed when the block succeeds, or if it has nothing in it."""
    path, journal = target.with_name(f"{target.name}.unfinished"), None
    try:
        with path.open("ab+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ProteinBertError(f"another process is writing {target}") from None
            journal = Journal(file, contents)
            yield journal
            path.unlink()
    except OSError as error:
        raise ProteinBertError(f"cannot write {path}: {os.strerror(error.errno or 0)}") from error
    finally:
        if journal and journal.n_done and path.exists():
            log.info("%d records are kept in %s; the same command resumes", journal.n_done, path)
        elif journal:
            path.unlink(missing_ok=True)


def _checksum(values: bytes) -> bytes:
    return zlib.crc32(values).to_bytes(_CHECKSUM_BYTES, "little")
