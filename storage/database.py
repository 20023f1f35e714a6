"""Opens the SQLite file, and brings its schema up to date."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from storage.errors import StoreError
from storage.transaction import Transaction

FILE_NAME = "store.sqlite3"
REVISION = "0001"
SCRUB_SECONDS = 30
MIGRATIONS = Path(__file__).with_name("migrations")

_PASSING_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_READONLY,
}


def connect(path: Path) -> Connection:
    """A connection on which the caller begins and commits transactions itself."""
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        isolation_level="AUTOCOMMIT",
        paramstyle="named",
        connect_args={"check_same_thread": False, "timeout": 2, "cached_statements": 256},
    )
    connection = engine.connect()
    connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
    connection.exec_driver_sql("PRAGMA synchronous = FULL")
    return connection


def open_database(path: Path) -> Connection:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(connect(path))
            # Alembic is slow to import, and hardly ever needed.
            if (found := _revision(connection)) != REVISION:
                _migrate(connection, path, found)
            on_failure.pop_all()
    except (OSError, DBAPIError) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error.strerror
        raise StoreError(f"The store {path} cannot be opened: {cause}.") from error
    return connection


@contextmanager
def snapshot(state_dir: Path) -> Iterator[Transaction | None]:
    """For a command that only looks. None if the bot has never run."""
    if not (path := state_dir / FILE_NAME).exists():
        yield None
        return
    with open_database(path) as connection:
        connection.exec_driver_sql("BEGIN")
        try:
            yield Transaction(connection, time.time())
        except sqlite3.Error as error:
            raise explained(error) or error from None


def snapshots(state_dir: Path, pause_seconds: float) -> Iterator[Transaction]:
    """One look after another, for a command that waits or watches."""
    with open_database(state_dir / FILE_NAME) as connection:
        while True:
            connection.exec_driver_sql("BEGIN")
            yield Transaction(connection, time.time())
            connection.exec_driver_sql("ROLLBACK")
            time.sleep(pause_seconds)


@contextmanager
def exclusively(state_dir: Path) -> Iterator[Transaction]:
    """One transaction for a command. It fails, rather than waits, if a frozen process holds the store."""
    with open_database(state_dir / FILE_NAME) as connection:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield Transaction(connection, time.time())
            connection.exec_driver_sql("COMMIT")
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise explained(cause) or StoreError(f"The store cannot be written: {cause}.") from None


def copy(path: Path, target: Path) -> None:
    """The store as of one instant. It holds up no writer."""
    target.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(target)) as duplicate:
            original.backup(duplicate)
    except sqlite3.Error as error:
        raise explained(error) or StoreError(f"The store cannot be copied: {error}.") from None


def scrub(state_dir: Path) -> None:
    """Deleted text lingers in free pages and in the log until both are written anew."""
    try:
        with closing(sqlite3.connect(state_dir / FILE_NAME, timeout=SCRUB_SECONDS)) as connection:
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another process is reading it")
    except sqlite3.Error as error:
        raise StoreError(
            f"It is deleted, but traces may stay in {FILE_NAME} until the next delete: {error}."
        ) from None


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


def may_pass(error: BaseException) -> bool:
    """Whether the machine is at fault, as with a full disk, so that the same work may succeed later."""
    return _code(error) in _PASSING_FAULTS


def explained(error: BaseException | None) -> StoreError | None:
    """Damage may lie in any page, so it can come to light long after the file was opened."""
    if _code(error) != sqlite3.SQLITE_CORRUPT:
        return None
    return StoreError(
        f"The store is damaged. Restore {FILE_NAME} from a backup, or move it away to start anew."
    )


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _migrate(connection: Connection, path: Path, found: str | None) -> None:
    from alembic import command
    from alembic.config import Config

    if found and found > REVISION:
        raise StoreError(f"The store {path} was written by a newer Threadwright. Upgrade to open it.")
    if found:
        copy(path, path.with_name(f"{path.name}.before-{REVISION}"))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    command.upgrade(config, REVISION)
    connection.exec_driver_sql("COMMIT")
