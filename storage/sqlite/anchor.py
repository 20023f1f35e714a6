"""SQLite goes on writing to a file that was deleted or replaced, and all of that would be lost."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from storage.errors import StoreError
from storage.location import FILE_NAME, Location


class Adrift(StoreError):
    """The files that are open are not the ones in the state folder. They may be put back."""


class Anchor:
    def __init__(self, location: Location, driver: sqlite3.Connection) -> None:
        self._driver = driver
        self._rescued = location.rescued
        self._file = location.file.resolve()
        self._log = self._file.with_name(f"{self._file.name}-wal")
        self._opened = self._identities()
        self._fault = ""

    def has_slipped(self) -> bool:
        return self._identities() != self._opened

    def require(self) -> None:
        """Comes before each write, outside any transaction."""
        if self.has_slipped():
            self._fault = self._fault or self._rescue()
            raise Adrift(self._fault)
        if self._fault:
            self._fault = ""
            with suppress(OSError):
                self._rescued.unlink()  # it is about to be out of date

    def _rescue(self) -> str:
        # A log that is left behind would be applied to whatever file has the store's name next.
        self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").close()
        if _identity(self._file) == self._opened[0]:
            return f"{self._log.name} was deleted or replaced; nothing is lost, but restart the bot"
        fault = f"{FILE_NAME} was moved, deleted or replaced; put it back, or restart the bot"
        try:
            self._rescued.touch(mode=0o600)
            with closing(sqlite3.connect(self._rescued)) as copy:
                self._driver.backup(copy)
        except (OSError, sqlite3.Error):
            return fault
        return f"{fault} (what it held is saved as {self._rescued.name})"

    def _identities(self) -> tuple[int | None, int | None]:
        return _identity(self._file), _identity(self._log)


def _identity(path: Path) -> int | None:
    """No other file can get the number of one that is open."""
    try:
        return path.stat().st_ino
    except OSError:
        return None
