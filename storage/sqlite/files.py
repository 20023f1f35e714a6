"""The SQLite file as a whole: copying, scrubbing and judging it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from storage.errors import StoreError
from storage.location import FILE_NAME

SCRUB_SECONDS = 30
_LONGEST_OUTLINE = 1000  # bytes, of which each level takes at least two


def copy(path: Path, target: Path) -> None:
    """The store as of one instant. It holds up no writer."""
    target.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(target)) as duplicate:
            original.backup(duplicate)
    except sqlite3.Error as error:
        raise explained(error) or StoreError(f"The store cannot be copied: {error}.") from None


def scrub(state_dir: Path) -> None:
    """Deleted text lingers in the search index, in the pages and in the log until they are written anew.

    `secure_delete` is not enough: it misses the copies that rows leave behind when they move between pages.
    """
    try:
        with closing(sqlite3.connect(state_dir / FILE_NAME, timeout=SCRUB_SECONDS)) as connection:
            scrub_index(connection)
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another process is reading it")
    except sqlite3.Error as error:
        raise StoreError(
            f"It is deleted, but traces may stay in {FILE_NAME} until the next delete: {error}."
        ) from None


def scrub_index(connection: sqlite3.Connection) -> None:
    """Each `optimize` adds a level, and SQLite 3.40 takes over 2,000 for damage. `rebuild` is slower."""
    (outline,) = connection.execute("SELECT length(block) FROM fulltext_data WHERE id = 10").fetchone()
    command = "rebuild" if outline > _LONGEST_OUTLINE else "optimize"
    connection.executescript(f"INSERT INTO fulltext (fulltext) VALUES ('{command}')")


def flaw_in(path: Path) -> str | None:
    """Why a file from elsewhere cannot be trusted as a store."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            if connection.execute("SELECT 1 FROM sqlite_master WHERE type IN ('trigger', 'view')").fetchall():
                return "its store holds code"
            if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                return "its store is damaged"
            connection.execute("SELECT version_num FROM alembic_version").fetchall()
    except sqlite3.Error:
        return "its store is damaged"
    return None


def explained(error: BaseException | None) -> StoreError | None:
    """Damage may lie in any page, so it can come to light long after the file was opened."""
    if code_of(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return None
    return StoreError(
        f"The store is damaged. Restore {FILE_NAME} from a backup, or move it away to start anew."
    )


def code_of(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
