"""Embeds a file's records into another file, and can go on after an interruption.

An HDF5 file whose writer was killed may not open at all. So finished embeddings also go to a
journal, a plain file that stays readable up to its last whole record. A resumed run starts the
HDF5 file again, from the journal.
"""

import contextlib
import glob
import hashlib
import itertools
import json
import logging
import os
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from ..errors import ProteinBertError, bullet_list
from ..files.outputs import claimed, differences
from ..runtime.host import local_rank
from ..runtime.progress import progress
from .writers import Contents, Embedding, write_embeddings

if TYPE_CHECKING:
    from ..runtime.distributed import World
    from .embedder import Embedder

log = logging.getLogger(__name__)

_MARK = b"unfinished embeddings "
_LONGEST_HEADER = 10_000
_CHECKSUM_BYTES = 4


def embed_to_file(
    embedder: "Embedder", contents: Contents, target: Path, world: "World", force: bool = False
) -> None:
    """`force` starts anew beside an unfinished run of other settings, and removes it at the end."""
    with contextlib.ExitStack() as stack:
        journal = None
        if world.is_main and target.suffix.lower() != ".npz":
            journal = stack.enter_context(open_journal(target, contents, force))
        n_done = world.gather(journal.n_done if journal else 0)[0]
        seqs = itertools.islice(contents.records.sequences(), n_done, None)
        bar = stack.enter_context(progress(len(contents.records.ids), "proteins", initial=n_done))
        embeddings = stack.enter_context(embedder.overlapped(seqs, bar.update))
        if journal:
            embeddings = itertools.chain(journal.embeddings(), journal.keeping(embeddings))
        if world.is_main:
            write_embeddings(target, contents, embeddings)
        else:
            deque(embeddings, maxlen=0)


class Journal:
    def __init__(self, file: IO[bytes], contents: Contents) -> None:
        """`file` is empty, or is the journal of these very contents."""
        self._file, self._contents, self._width = file, contents, contents.width
        file.seek(0)
        self._header = file.readline(_LONGEST_HEADER)
        if not self._header:
            self._header = _MARK + json.dumps(settings_of(contents)).encode() + b"\n"
            file.write(self._header)
        self.n_done = 0
        end = len(self._header)
        for embedding in self.embeddings():
            self.n_done, end = self.n_done + 1, end + embedding.nbytes + _CHECKSUM_BYTES
        file.truncate(end)
        if self.n_done:
            log.info("resuming after %d of %d records", self.n_done, len(contents.records.ids))

    def extend(self, embeddings: Iterable[Embedding]) -> None:
        deque(self.keeping(embeddings), maxlen=0)

    def keeping(self, embeddings: Iterable[Embedding]) -> Iterator[Embedding]:
        """Add each one as it passes."""
        for embedding in embeddings:
            values = embedding.astype("<f4", copy=False).tobytes()
            self._file.write(values + _checksum(values))
            self._file.flush()
            self.n_done += 1
            yield embedding

    def embeddings(self) -> Iterator[Embedding]:
        self._file.seek(len(self._header))
        per_residue = self._contents.per_residue
        for length in self._contents.records.lengths:
            values = self._file.read(4 * self._width * (length if per_residue else 1))
            if not values or self._file.read(_CHECKSUM_BYTES) != _checksum(values):
                return
            yield np.frombuffer(values, "<f4").reshape((length, -1) if per_residue else -1)


@contextlib.contextmanager
def open_journal(target: Path, contents: Contents, force: bool = False) -> Iterator[Journal]:
    """It is removed when the block succeeds, or if it has nothing in it."""
    with claimed(target):
        path, journal = _choose_journal(target, contents, force), None
        try:
            with path.open("ab+") as file:
                journal = Journal(file, contents)
                yield journal
            for finished_or_replaced in unfinished_journals(target):
                finished_or_replaced.unlink()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise ProteinBertError(f"cannot write {path}: {cause}") from error
        finally:
            if journal and journal.n_done and path.exists():
                log.info(
                    "%d records are kept in %s; the same command resumes", journal.n_done, path
                )
            elif journal:
                path.unlink(missing_ok=True)


def unfinished_journals(target: Path) -> list[Path]:
    name = f"{glob.escape(target.name)}.unfinished"
    return [*target.parent.glob(name), *sorted(target.parent.glob(f"{name}-[0-9]*"))]


def unfinished_folders(target: Path) -> list[Path]:
    return sorted(target.parent.glob(f"{glob.escape(target.name)}.unfinished-parts-{'?' * 8}"))


def goes_by_parts(target: Path) -> bool:
    """Several processes always share out parts, except to finish a run that has a journal."""
    if target.suffix.lower() == ".parquet" or unfinished_folders(target):
        return True
    return local_rank() is not None and not unfinished_journals(target)


def refuse_other_runs(changes_by_run: Mapping[Path, list[str]]) -> None:
    if changes_by_run:
        path, changes = min(changes_by_run.items(), key=lambda item: len(item[1]))
        raise ProteinBertError(
            f"{path} holds an unfinished run, and these differ:\n{bullet_list(changes)}\n"
            "Repeat that command to finish it, choose another --output, or pass --force to "
            "replace it"
        )


def _choose_journal(target: Path, contents: Contents, force: bool) -> Path:
    obstacles = {}
    for path in unfinished_journals(target):
        with path.open("rb") as file:
            header, has_records = file.readline(_LONGEST_HEADER), bool(file.read(1))
        if not has_records:
            path.unlink()
        elif changes := _changes(header, contents):
            obstacles[path] = changes
        else:
            return path
    if not force:
        refuse_other_runs(obstacles)
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (target.with_name(f"{target.name}.unfinished{ending}") for ending in endings)
    return next(path for path in paths if not path.exists())


def settings_of(contents: Contents) -> dict[str, object]:
    """List all that shapes the values."""
    weights = contents.weights
    return {
        "format_version": 2,
        "the sequences": contents.records.sha256.hexdigest(),
        "the weights": f"{weights.fingerprint}, from seq_len {weights.first_seq_len}",
        "--layer": contents.layer,
        "--per-residue": contents.per_residue,
        "--mean-pool": contents.mean_pool,
        "--seq-len": str(contents.rule),
        "--precision": contents.precision,
    }


def _changes(header: bytes, contents: Contents) -> list[str]:
    stored = header.removeprefix(_MARK).strip()
    if stored.startswith(b"{"):
        with contextlib.suppress(ValueError):
            return differences(json.loads(stored), settings_of(contents))
    # Version 1 kept only one digest of everything.
    everything = json.dumps([contents.metadata, contents.seq_lens]).encode()
    is_same = stored == hashlib.sha256(everything).hexdigest().encode()
    return [] if is_same else ["the input or the settings (its header does not say which)"]


def _checksum(values: bytes) -> bytes:
    return zlib.crc32(values).to_bytes(_CHECKSUM_BYTES, "little")
