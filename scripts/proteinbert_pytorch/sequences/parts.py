"""Cuts an input into parts, which depend on nothing but the input, and keeps them on disk."""

import hashlib
import marshal
import os
from collections.abc import Iterator
from typing import IO, NamedTuple

# A part's size is its residues, plus this much for each record.
_RECORD_SIZE = 100
# Parts grow with the input: a small job still has one for each process, and a huge one has few.
_SMALLEST, _LARGEST, _SHARE_SO_FAR = 8192, 1 << 22, 1 / 32


class Part(NamedTuple):
    ids: list[str]
    seqs: list[str]


class Parts:
    """Of `n_sharing` processes, each keeps only the parts whose number leaves its `rank` over."""

    def __init__(self, spool: IO[bytes], rank: int = 0, n_sharing: int = 1) -> None:
        self.n_parts = self.n_records = 0
        self.ids_sha256 = hashlib.sha256()
        self._spool, self._rank, self._n_sharing = spool, rank, n_sharing
        self._places: dict[int, tuple[int, int, int]] = {}  # offset, bytes and records
        self._texts: list[str] = []
        self._size, self._full_at = 0, _SMALLEST

    @property
    def kept(self) -> list[int]:
        return list(self._places)

    def add(self, name: str, residues: str) -> None:
        self._texts += name, residues
        self._size += len(residues) + _RECORD_SIZE
        if self._size >= self._full_at:
            self.end_part()

    def end_part(self) -> None:
        if not self._texts:
            return
        self.ids_sha256.update("\0".join([*self._texts[::2], ""]).encode())
        if self.n_parts % self._n_sharing == self._rank:
            data = marshal.dumps(self._texts)
            self._places[self.n_parts] = self._spool.tell(), len(data), len(self._texts) // 2
            self._spool.write(data)
            self._spool.flush()
        self.n_parts, self.n_records = self.n_parts + 1, self.n_records + len(self._texts) // 2
        next_size = min(max(int(self._size * _SHARE_SO_FAR), _SMALLEST), _LARGEST)
        self._texts, self._full_at = [], self._size + next_size

    def count(self, numbers: list[int]) -> int:
        return sum(self._places[number][2] for number in numbers)

    def read(self, number: int) -> Part:
        offset, length, _ = self._places[number]
        texts = marshal.loads(os.pread(self._spool.fileno(), length, offset))
        return Part(texts[::2], texts[1::2])

    def sequences(self, numbers: list[int]) -> Iterator[str]:
        for number in numbers:
            yield from self.read(number).seqs
