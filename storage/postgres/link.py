"""A connection to PostgreSQL, which outlives the server's restarts.

As on SQLite, one process writes at a time. Lanes, budgets and the outbox's order all span conversations,
so a finer lock would leave each of them a race of its own.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import Any
from uuid import uuid4

import psycopg
from sqlalchemy import StaticPool, create_engine

from storage import schema
from storage.errors import StoreError, Unreachable, first_line
from storage.link import Link, Wake
from storage.location import Location
from storage.owners import GATEWAY, OwnerAlive, Superseded
from storage.postgres.connecting import connect
from storage.postgres.listening import Listener
from storage.topics import Topic

OLDEST_SERVER = 14  # for idle_session_timeout

_DRIVER = "postgresql+psycopg://"
_CHANNEL = "threadwright_commits"
_LOST_CONNECTION = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,  # a server that has become a replica
)
# Its own faults, which waiting would not mend, are operational errors too.
_OUR_FAULT = (psycopg.errors.ProgramLimitExceeded, psycopg.errors.StatementTooComplex)
_TAKE_NAME = """
    INSERT INTO holders (owner, process, commits) VALUES (%s, %s, 0)
    ON CONFLICT (owner) DO UPDATE SET process = excluded.process, commits = 0
"""
_IS_LOCKED = """
    SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = %s
"""


def lock_key(name: str) -> int:
    return int.from_bytes(blake2b(f"threadwright {name}".encode(), digest_size=7).digest())


_BEGIN_WRITING = f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({lock_key('')})"


@contextmanager
def _while_opening() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise Unreachable(f"The database of storage.url cannot be opened: {first_line(error)}.") from None


class PostgresLink(Link):
    dialect = create_engine(_DRIVER).dialect
    faults = psycopg.Error
    driver: psycopg.Connection[Any]

    def __init__(self, location: Location) -> None:
        self._location = location
        self._process = uuid4().hex
        self._owner = ""
        self._commits = 0
        self._is_reader = False
        self._is_in_doubt = False
        self._listener: Listener | None = None
        self._next_ping = 0.0
        self._heard_at = 0.0  # by the wall clock, which goes on while a machine sleeps
        with _while_opening():
            self.driver = connect(location.url)
            try:
                self._migrate()
            except BaseException:
                self.driver.close()
                raise

    def begin_reading(self) -> None:
        self._is_reader = True
        self._begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def begin_writing(self) -> None:
        # A process that freezes while it writes is cut off, so that the others can go on.
        # With a long answer left unread, it is not idle in the server's eyes.
        most = int(self._location.lease_seconds * 500)
        self._begin(
            f"{_BEGIN_WRITING}; SET LOCAL idle_in_transaction_session_timeout = {most}; "
            f"SET LOCAL tcp_user_timeout = {most}"
        )

    def commit(self, changed: Collection[Topic] | None) -> None:
        self._is_in_doubt = False
        if changed is None:
            self._run("COMMIT")
            return
        self._commits += 1
        self._is_in_doubt = True
        news = " ".join([self._process, *(topic.name for topic in changed)])
        self._run(
            f"UPDATE holders SET commits = {self._commits} WHERE process = '{self._process}'; "
            f"NOTIFY {_CHANNEL}, '{news}'; COMMIT"
        )
        self._is_in_doubt = False

    def has_landed(self) -> bool:
        if not self._is_in_doubt:
            return False
        self.begin_writing()
        landed = self._holder() == (self._process, self._commits)
        self._is_in_doubt = False
        self.rollback()
        return landed

    def is_sure_to_own(self) -> bool:
        return abs(time.time() - self._heard_at) < self._location.lease_seconds / 2

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self._run("ROLLBACK")

    def close(self) -> None:
        if self._listener:
            self._listener.stop()
        if self._owner:
            self.rollback()
            with suppress(psycopg.Error):
                self.driver.execute("DELETE FROM holders WHERE process = %s", [self._process])
                self._run("SELECT pg_advisory_unlock_all()")  # closing would not wait for that
        self.driver.close()

    def own(self, owner: str) -> None:
        with _while_opening():
            if not self._lock(owner):
                raise OwnerAlive(f"Another {owner} is already running on this database.")
            self.driver.execute(_TAKE_NAME, [owner, self._process])
        self._owner = owner

    def is_alive(self, owner: str) -> bool:
        return bool(self.driver.execute(_IS_LOCKED, [lock_key(owner)]).fetchone())

    def watch(self, wake: Wake) -> None:
        def hear(news: str | None) -> None:
            process, *names = news.split() if news else ("", *Topic.__members__)
            if process != self._process:
                wake([topic for topic in Topic if topic.name in names])

        self._wake = wake
        self._listener = Listener(self._location.url, _CHANNEL, hear)
        self._listener.start()

    def tend(self) -> None:
        """The server ends a session that has been idle for a lease, and so frees a frozen owner's lock."""
        if time.monotonic() > self._next_ping:
            self._next_ping = time.monotonic() + self._location.lease_seconds / 5
            try:
                self._ask("SELECT 1")
            except psycopg.Error:
                self._wake(set(Topic))  # the transaction that follows connects again

    def may_pass(self, error: BaseException) -> bool:
        if self._is_reader and isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return False
        return isinstance(error, _LOST_CONNECTION) and not isinstance(error, _OUR_FAULT)

    def _begin(self, statement: str) -> None:
        try:
            self._ask(statement)
        except psycopg.Error:
            self._connect_again()
            self._ask(statement)

    def _ask(self, statement: str) -> None:
        """An answer shows that the session, and so its lock, lived when the question left."""
        asked_at = time.time()
        self._run(statement)
        self._heard_at = asked_at

    def _connect_again(self) -> None:
        self.driver.close()
        self.driver = connect(self._location.url)
        if not self._owner:
            return
        try:
            is_locked = self._lock(self._owner)
            process, _ = self._holder()
            # No other process takes a worker's or a command's name, but a long absence costs it its row.
            if process != self._process and (self._owner == GATEWAY or self._is_in_doubt):
                raise Superseded("This process was away for so long that others have taken over its work.")
            if not is_locked:
                raise psycopg.OperationalError("the server still holds our last connection")
            if not process:
                self.driver.execute(_TAKE_NAME, [self._owner, self._process])
        except Exception:
            self.driver.close()
            raise

    def _lock(self, owner: str) -> bool:
        self._run(f"SET idle_session_timeout = {int(self._location.lease_seconds * 1000)}")
        answer = self.driver.execute("SELECT pg_try_advisory_lock(%s)", [lock_key(owner)])
        return answer.fetchone() == (True,)

    def _holder(self) -> tuple[str, int]:
        found = self.driver.execute("SELECT process, commits FROM holders WHERE owner = %s", [self._owner])
        return found.fetchone() or ("", 0)

    def _run(self, statements: str) -> None:
        """In one round trip."""
        self.driver.execute(statements.encode(), prepare=False)

    def _migrate(self) -> None:
        if self.driver.info.server_version < OLDEST_SERVER * 10_000:
            raise StoreError(f"The server of storage.url must be PostgreSQL {OLDEST_SERVER} or newer.")
        if self.driver.info.parameter_status("server_encoding") != "UTF8":
            raise StoreError("The database of storage.url must have the encoding UTF8.")
        engine = create_engine(
            _DRIVER, creator=lambda: self.driver, poolclass=StaticPool, isolation_level="AUTOCOMMIT"
        )
        self.connection = engine.connect()
        if schema.revision_of(self.connection) != schema.REVISION:
            from procrastinate.schema import SchemaManager

            self._run(_BEGIN_WRITING)
            if not schema.revision_of(self.connection):  # another process may have been first
                self._run(SchemaManager.get_schema())
            schema.upgrade(self.connection)
            self._run("COMMIT")
