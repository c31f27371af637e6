"""The one rule for outputs, which every writer follows.

- A file appears under its name only when it is whole. Until then, an earlier one stays as it is.
- A target has one writer at a time. The second is refused.
- No input is ever replaced.
- What a killed writer left behind is named after its target, and the next writer removes it.
"""

import contextlib
import csv
import errno
import fcntl
import glob
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..errors import ProteinBertError, warn
from ..runtime.host import is_main
from .paths import PathLike

_FORMULA = re.compile(r"[=+\-@\t\r].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre, unless mounted with flock
_LONGEST_NAME = 200  # bytes, which leaves room for what is added to it

_claimed: ContextVar[frozenset[Path]] = ContextVar("claimed", default=frozenset())
_job: ContextVar[contextlib.ExitStack | None] = ContextVar("job", default=None)


def output_path(
    path: PathLike,
    suffixes: Iterable[str],
    inputs: Iterable[PathLike] = (),
    may_be_folder: bool = False,
) -> Path:
    """Check, before the long work, that `path` can be written. Inside `one_job`, also claim it."""
    target, suffixes = Path(path).expanduser(), tuple(suffixes)
    if target.suffix.lower() not in suffixes:
        raise ProteinBertError(f"the output {target} must end in {' or '.join(suffixes)}")
    if target.is_dir() and not may_be_folder:
        raise ProteinBertError(f"the output {target} is a folder, not a file")
    if not target.parent.is_dir():
        raise ProteinBertError(f"the output folder {target.parent} does not exist: make it first")
    if not os.access(target.parent, os.W_OK):
        raise ProteinBertError(f"the output folder {target.parent} is not writable")
    check_not_input(target, inputs)
    if job := _job.get():
        job.enter_context(claimed(target))
    return target


def check_not_input(target: Path, inputs: Iterable[PathLike]) -> None:
    """Compare the files themselves, so that links and `- < file` are caught too."""
    for source in inputs:
        with contextlib.suppress(OSError):  # one of them does not exist
            found = os.fstat(0) if str(source) == "-" else Path(source).expanduser().stat()
            if os.path.samestat(found, target.stat()):
                raise ProteinBertError(f"the output {target} is also an input: choose another name")


@contextlib.contextmanager
def one_job() -> Iterator[None]:
    """Keep the claim on each checked output until the block ends."""
    with contextlib.ExitStack() as job:
        job.callback(_job.reset, _job.set(job))
        yield


@contextlib.contextmanager
def claimed(target: Path, if_taken: str | None = None) -> Iterator[None]:
    """Be the only writer of `target`. Under torchrun, the main process claims for all."""
    target = target.resolve()
    if target in _claimed.get() or not is_main():
        yield
        return
    lock = _beside(target, "lock")
    with _naming_failures(target):
        handle = _lock(lock, if_taken or f"another process is writing {target}")
    token = _claimed.set(_claimed.get() | {target})
    try:
        if handle is not None:
            for leftover in target.parent.glob(f"{glob.escape(lock.stem)}.{'?' * 8}.partial"):
                _remove(leftover)
        yield
    finally:
        _claimed.reset(token)
        lock.unlink(missing_ok=True)
        if handle is not None:
            os.close(handle)


@contextlib.contextmanager
def claimed_by_rank(target: Path, rank: int) -> Iterator[None]:
    """Show that this process still writes its share of `target`, though the main one has ended."""
    lock = _beside(target.resolve(), f"rank{rank}.lock")
    with _naming_failures(target):
        handle = _lock(lock, f"another process is writing {target}")
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)
        if handle is not None:
            os.close(handle)


def check_no_rank_writes(target: Path) -> None:
    """Refuse while a process of another job has a claim, and remove the claims of killed ones."""
    start = _beside(target.resolve(), "rank")
    for lock in start.parent.glob(f"{glob.escape(start.name)}[0-9]*.lock"):
        with claimed_by_rank(target, int(lock.stem.removeprefix(start.name))):
            pass


@contextlib.contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Claim `target`, and give a free name beside it, for a file or folder that is then removed."""
    partial = _beside(target.resolve(), f"{uuid.uuid4().hex[:8]}.partial")
    with claimed(target), _naming_failures(target):
        try:
            yield partial
        finally:
            _remove(partial)


@contextlib.contextmanager
def atomic_output(target: Path) -> Iterator[Path]:
    """Give a path to write to, which replaces `target` only if the block succeeds."""
    with scratch_beside(target) as partial:
        yield partial
        put_in_place(partial, target)


@contextlib.contextmanager
def atomic_part(target: Path) -> Iterator[Path]:
    """Like `atomic_output`, inside a folder whose own claim covers it."""
    partial = _beside(target, "partial")
    with _naming_failures(target):
        try:
            yield partial
            put_in_place(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def put_in_place(whole: Path, target: Path) -> None:
    """Give a finished file or folder its name. One that had the name is removed afterwards."""
    target = target.resolve()  # write through a link rather than over it
    if whole.is_file():
        with whole.open("rb+") as written:
            os.fsync(written.fileno())
    earlier = _beside(target, "replaced")
    if target.exists() and (target.is_dir() or whole.is_dir()):  # only files swap in one step
        _remove(earlier)
        target.rename(earlier)
    whole.replace(target)
    _remove(earlier)


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Say what stands in the way of resuming. A name with a space is of a digest, not a setting."""
    return [
        name if " " in name else f"{name} was {before.get(name)}, not {now.get(name)}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]


def write_json(contents: object, target: Path) -> None:
    with atomic_output(target) as partial:
        partial.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n", "utf-8")


def write_csv(target: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table in which users' text stays text."""
    dialect = "excel-tab" if target.suffix.lower() == ".tsv" else "excel"
    with atomic_output(target) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, dialect, lineterminator="\n")
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _beside(target: Path, ending: str) -> Path:
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= _LONGEST_NAME else hashlib.sha256(name).hexdigest()
    return target.with_name(f".{stem}.{ending}")


def _lock(path: Path, if_taken: str) -> int | None:
    """Return the open, locked file, or None where the file system has no locks."""
    while True:
        handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(handle), path.stat()):
                return handle
        except FileNotFoundError:
            pass  # its last holder removed it just now
        except OSError as error:
            os.close(handle)
            if isinstance(error, BlockingIOError):
                raise ProteinBertError(if_taken) from None
            if error.errno not in _NO_LOCKS:
                raise
            warn(f"{path.parent} cannot lock files: make sure that no other job has this output")
            return None
        os.close(handle)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def _naming_failures(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ProteinBertError(f"cannot write {target}: {cause}") from error
