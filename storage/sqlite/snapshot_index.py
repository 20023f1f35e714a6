"""The index of one folder's snapshots: its files as last seen, and what each run changed.

It is a SQLite file of its own, so that 50,000 changed files never hold up the store's writer.
"""

import json
import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from storage.errors import StoreError

_SCHEMA = """
PRAGMA secure_delete = ON;
PRAGMA synchronous = NORMAL;
BEGIN;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, mode, size, stamp, blob, is_fresh) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unlisted (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS changes (
    run, path BLOB, conversation, at, before, after, is_shared, PRIMARY KEY (run, path)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS changes_by_path ON changes (path);
COMMIT;
"""
_AT_OR_BELOW = "path = :top OR (path > :below AND path < :past)"


class Version(NamedTuple):
    """A file, a link or a folder at one moment."""

    mode: int
    size: int = 0
    stamp: str = ""  # changes whenever the content does
    blob: str = ""  # the git object with its content, if that was kept
    is_fresh: bool = False  # it was read so soon after a write that the stamp may miss the next

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Change(NamedTuple):
    """What a run did to one path. None means that nothing was there."""

    before: Version | None
    after: Version | None
    is_shared: bool = False  # someone else may have made all or part of it


class Index:
    """Paths are relative to the folder. Nothing is stored until `commit`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection
        self.commit = connection.commit

    def files(self) -> dict[str, Version]:
        return {
            os.fsdecode(row[0]): Version._make(row[1:]) for row in self._sql.execute("SELECT * FROM files")
        }

    def file(self, path: str) -> Version | None:
        row = self._sql.execute("SELECT * FROM files WHERE path = ?", (os.fsencode(path),)).fetchone()
        return Version._make(row[1:]) if row else None

    def set_file(self, path: str, version: Version | None) -> None:
        if version:
            self._sql.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", (os.fsencode(path), *version))
        else:
            self._sql.execute("DELETE FROM files WHERE path = ?", (os.fsencode(path),))

    def unlisted(self) -> set[str]:
        """The folders that the last full scan could not look into."""
        return {os.fsdecode(path) for (path,) in self._sql.execute("SELECT path FROM unlisted")}

    def set_unlisted(self, paths: set[str]) -> None:
        if paths != self.unlisted():
            self._sql.execute("DELETE FROM unlisted")
            self._sql.executemany("INSERT INTO unlisted VALUES (?)", [(os.fsencode(it),) for it in paths])

    def changes(self, run: str) -> dict[str, Change]:
        rows = self._sql.execute("SELECT path, before, after, is_shared FROM changes WHERE run = ?", (run,))
        return {os.fsdecode(path): _change(*rest) for path, *rest in rows}

    def change(self, run: str, path: str) -> Change | None:
        query = "SELECT before, after, is_shared FROM changes WHERE run = ? AND path = ?"
        row = self._sql.execute(query, (run, os.fsencode(path))).fetchone()
        return _change(*row) if row else None

    def has_changes(self) -> bool:
        return bool(self._sql.execute("SELECT 1 FROM changes LIMIT 1").fetchone())

    def set_change(self, run: str, conversation: str, at: float, path: str, change: Change) -> None:
        versions = json.dumps(change.before), json.dumps(change.after)
        row = (run, os.fsencode(path), conversation, at, *versions, change.is_shared)
        self._sql.execute("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def blobs(self) -> set[str]:
        """Every object that is still needed."""
        query = "SELECT blob FROM files UNION SELECT json_extract(before, '$[3]') FROM changes"
        return {blob for (blob,) in self._sql.execute(query)}

    def forget_paths(self, tops: Iterable[str]) -> None:
        """With all that is below them."""
        ranges = [{"top": it, "below": it + b"/", "past": it + b"0"} for it in map(os.fsencode, tops)]
        for table in ("files", "unlisted", "changes"):
            self._sql.executemany(f"DELETE FROM {table} WHERE {_AT_OR_BELOW}", ranges)

    def forget_conversation(self, root_key: str) -> None:
        self._sql.execute("DELETE FROM changes WHERE conversation = ?", (root_key,))

    def forget_before(self, cutoff: float) -> None:
        old = "SELECT run FROM changes GROUP BY run HAVING max(at) < ?"
        self._sql.execute(f"DELETE FROM changes WHERE run IN ({old})", (cutoff,))


@contextmanager
def opened(file: Path) -> Iterator[Index]:
    try:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(_SCHEMA)
            yield Index(connection)
    except sqlite3.Error as error:
        raise StoreError(f"The snapshots in {file.parent} cannot be used: {error}.") from None


def _change(before: str, after: str, is_shared: int) -> Change:
    old, new = (Version._make(it) if it else None for it in map(json.loads, (before, after)))
    return Change(old, new, bool(is_shared))
