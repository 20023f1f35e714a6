"""A connection to the SQLite file."""

import sqlite3
from collections.abc import Collection
from contextlib import ExitStack, suppress

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from storage import schema
from storage.errors import StoreError
from storage.link import Link, Wake
from storage.location import Location
from storage.sqlite import files, locks
from storage.sqlite.anchor import Adrift, Anchor
from storage.topics import Topic

_PASSING_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_READONLY,
}


class SqliteLink(Link):
    faults = sqlite3.Error
    driver: sqlite3.Connection
    # One for all links, since compiled statements are cached by their dialect.
    dialect = create_engine("sqlite://", paramstyle="named").dialect

    def __init__(self, location: Location) -> None:
        self._location = location
        self._is_reader = False
        self._data_version = 0
        try:
            with ExitStack() as self._held:
                self._connect()
                self._migrate()
                self._held = self._held.pop_all()
        except (OSError, DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", error)
            raise StoreError(f"The store {location.file} cannot be opened: {cause}.") from error

    def begin_reading(self) -> None:
        if not self._is_reader:
            self.driver.execute("PRAGMA query_only = ON")
            self._is_reader = True
        self.driver.execute("BEGIN")

    def begin_writing(self) -> None:
        self._anchor.require()
        self.driver.execute("BEGIN IMMEDIATE")

    def commit(self, changed: Collection[Topic] | None) -> None:
        self.driver.execute("COMMIT")

    def rollback(self) -> None:
        self.driver.rollback()

    def close(self) -> None:
        self._held.close()

    def own(self, owner: str) -> None:
        self._held.enter_context(locks.own(self._location.state_dir, owner))
        # An owner's writes have savepoints, whose undo log would spill into a new file twice for each reply.
        self.driver.execute("PRAGMA temp_store = MEMORY")

    def is_alive(self, owner: str) -> bool:
        return locks.is_alive(self._location.state_dir, owner)

    def watch(self, wake: Wake) -> None:
        self._wake = wake

    def tend(self) -> None:
        seen = self._data_version
        with suppress(sqlite3.Error):  # the next write meets the same fault, and reports it
            (self._data_version,) = self.driver.execute("PRAGMA data_version").fetchone()
        if seen != self._data_version or self._anchor.has_slipped():
            self._wake(set(Topic))

    def may_pass(self, error: BaseException) -> bool:
        return isinstance(error, Adrift) or files.code_of(error) in _PASSING_FAULTS

    def explained(self, error: BaseException) -> StoreError | None:
        return files.explained(error)

    def is_sound(self) -> bool:
        return self.driver.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]

    def _connect(self) -> None:
        path = self._location.file
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            paramstyle="named",
            connect_args={"check_same_thread": False, "timeout": 2, "cached_statements": 256},
        )
        self.connection = self._held.enter_context(engine.connect())
        driver = self.connection.connection.driver_connection
        assert driver
        self.driver = driver
        self.driver.execute("PRAGMA journal_mode = WAL").close()
        self.driver.execute("PRAGMA synchronous = FULL")

    def _migrate(self) -> None:
        path = self._location.file
        found = schema.revision_of(self.connection)
        self._anchor = Anchor(self._location, self.driver)  # the first read has made the log
        if found != schema.REVISION:
            if found:
                files.copy(path, path.with_name(f"{path.name}.before-{schema.REVISION}"))
            self.begin_writing()
            if schema.revision_of(self.connection):  # another process may have been first
                schema.upgrade(self.connection)
            else:
                schema.create_on_sqlite(self.connection)
            self.commit(None)
