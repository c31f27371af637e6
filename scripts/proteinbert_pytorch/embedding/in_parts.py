"""Embeds into a folder of parts, which any number of processes can share and resume.

Each process writes its own parts, and none waits for another once all have started. A part is
whole or absent. The folder has `unfinished` in its name until the last process to end finds every
part there, and makes the output from them.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ProteinBertError
from ..files import parquet
from ..files.formats import PARQUET, stamp
from ..files.outputs import (
    atomic_output,
    atomic_part,
    check_no_rank_writes,
    claimed_by_rank,
    differences,
    put_in_place,
)
from ..runtime.overlap import ahead
from ..runtime.progress import progress
from .to_file import refuse_other_runs, settings_of, unfinished_folders, unfinished_journals
from .writers import Contents, write_embeddings

if TYPE_CHECKING:
    from ..runtime.distributed import World
    from .embedder import Embedder

log = logging.getLogger(__name__)

FINISHED_MARK = "_SUCCESS"  # as Spark and Hadoop name it, so that readers pass over it
_PART = re.compile(r"part-\d+\.parquet")


def check_replaceable(target: Path) -> None:
    """A folder is replaced only if it is an earlier output, with nothing added."""
    if not target.is_dir():
        return
    files = sorted(path for path in target.iterdir() if path.name != FINISHED_MARK)
    are_parts = all(_PART.fullmatch(path.name) for path in files)
    if files and not (are_parts and parquet.read_metadata(files[0]).get("format") == PARQUET):
        raise ProteinBertError(
            f"the output {target} is a folder of other files: choose another name"
        )


class PartedJob:
    def __init__(self, contents: Contents, target: Path) -> None:
        assert contents.records.parts
        self._contents, self._target, self._parts = contents, target, contents.records.parts
        # Version 1 of Parquet output fixes how an input is cut into parts.
        self._settings = settings_of(contents) | stamp(PARQUET)
        self._settings["the ids"] = self._parts.ids_sha256.hexdigest()
        digest = hashlib.sha256(json.dumps(self._settings).encode()).hexdigest()
        self._folder = target.with_name(f"{target.name}.unfinished-parts-{digest[:8]}")
        self._metadata: dict[str, Any] = contents.metadata | stamp(PARQUET)
        self._metadata["records"] = self._parts.n_records
        self._is_shared = False

    @contextlib.contextmanager
    def begun(self, world: "World", force: bool) -> Iterator[None]:
        """Agree on the folder. After that, the processes need nothing from each other."""
        self._is_shared = world.size > 1
        if world.is_main:
            self._prepare(force)
        world.gather(None)
        if not self._folder.is_dir():
            raise ProteinBertError(
                f"process {world.rank} does not see {self._folder}. Every machine needs the same "
                "input, weights and options, and an output folder that all of them share"
            )
        with claimed_by_rank(self._target, world.rank):
            try:
                yield
            finally:
                self._report_what_is_kept()

    def write_share(self, embedder: "Embedder") -> None:
        missing = [number for number in self._parts.kept if not self._path(number).exists()]
        padded_length = functools.cache(embedder.padded_length)
        with (
            progress(self._parts.count(missing), "proteins") as bar,
            embedder.overlapped(self._parts.sequences(missing), bar.update) as embeddings,
        ):
            for number in missing:
                ids, seqs = self._parts.read(number)
                seq_lens = list(map(padded_length, map(len, seqs)))
                schema = self._schema(number)
                with atomic_part(self._path(number)) as partial:
                    groups = parquet.row_groups(schema, ids, seq_lens, embeddings)
                    parquet.write_groups(partial, schema, groups)

    def finish(self) -> bool:
        """Make the output, if every part is there and no other process is making it."""
        paths = [self._path(number) for number in range(self._parts.n_parts)]
        try:
            if not set(paths) <= set(self._folder.iterdir()):
                return False
            (self._folder / FINISHED_MARK).touch(exist_ok=False)  # only one process can
        except (FileExistsError, FileNotFoundError):
            return False
        groups = ahead(parquet.read_groups(paths))
        if self._target.suffix.lower() != ".parquet":
            embeddings = itertools.chain.from_iterable(map(parquet.embeddings_in, groups))
            write_embeddings(self._target, self._contents, embeddings)
        elif self._is_shared:
            put_in_place(self._folder, self._target)
        else:
            with atomic_output(self._target) as partial:
                parquet.write_groups(partial, self._schema(None), groups)
        for folder in unfinished_folders(self._target):
            shutil.rmtree(folder)
        for journal in unfinished_journals(self._target):
            journal.unlink()
        return True

    def _prepare(self, force: bool) -> None:
        check_no_rank_writes(self._target)
        if not self._folder.exists() and not force:
            refuse_other_runs(self._other_runs())
        self._folder.mkdir(exist_ok=True)
        n_kept = 0
        for path in self._folder.iterdir():
            if path.name == FINISHED_MARK or path.suffix == ".partial":
                path.unlink()
            elif _PART.fullmatch(path.name) and not parquet.read_metadata(path):
                path.unlink()  # a copy of the folder was cut off, say
            else:
                n_kept += 1
        if n_kept:
            log.info("resuming after %d of %d parts", n_kept, self._parts.n_parts)

    def _other_runs(self) -> dict[Path, list[str]]:
        found = {}
        for folder in unfinished_folders(self._target):
            readable = filter(None, map(parquet.read_metadata, folder.glob("part-*.parquet")))
            if stored := next(readable, None):
                found[folder] = differences(stored.get("settings", {}), self._settings)
        return found

    def _report_what_is_kept(self) -> None:
        if self._is_shared or not self._folder.exists():
            return
        if any(self._folder.iterdir()):
            log.info("the finished parts are kept in %s; the same command resumes", self._folder)
        else:
            self._folder.rmdir()

    def _path(self, number: int) -> Path:
        return self._folder / f"part-{number:06}.parquet"

    def _schema(self, number: int | None) -> Any:
        about = dict(self._metadata)
        if number is not None:
            about |= {"part": number, "parts": self._parts.n_parts, "settings": self._settings}
        if number:
            del about["skipped"]  # it can be long, so only the first part has it
        return parquet.schema_of(self._contents.width, self._contents.per_residue, about)
