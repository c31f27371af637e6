"""Finds repeated ids in memory that does not grow with the input."""

from collections.abc import Sequence
from typing import Any

Sighting = tuple[str, str, int]  # an id, its place, and a hash of its record

_MOST_HELD = 50_000
_CACHE_KB = 16_000


class SeenIds:
    """The first ids are held in a dict. A long input moves them all to a temporary database."""

    def __init__(self) -> None:
        self._held: dict[str, Sighting] = {}
        self._database: Any = None

    def first_sightings(self, sightings: Sequence[Sighting]) -> Sequence[Sighting]:
        """Remember these, and return for each the first one that had its id."""
        if self._database is None and len(self._held) < _MOST_HELD:
            return [self._held.setdefault(sighting[0], sighting) for sighting in sightings]
        if self._database is None:
            self._move_to_disk()
        import sqlite3

        try:
            if self._insert(sightings) == len(sightings):
                return sightings
            find = "SELECT * FROM seen WHERE id = ?"
            return [self._database.execute(find, [name]).fetchone() for name, _, _ in sightings]
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot keep the ids in the temporary folder: {error}") from error

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _move_to_disk(self) -> None:
        import sqlite3  # which a Python that was built from source can lack

        self._database = sqlite3.connect("")  # a file in TMPDIR, removed even after a kill
        self._database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KB};"
            "CREATE TABLE seen (id TEXT PRIMARY KEY, place, contents) WITHOUT ROWID"
        )
        self._insert(list(self._held.values()))
        self._held.clear()

    def _insert(self, sightings: Sequence[Sighting]) -> int:
        insert = "INSERT OR IGNORE INTO seen VALUES (?, ?, ?)"
        return int(self._database.executemany(insert, sightings).rowcount)
