"""Opens a store, for the bot or for a command that needs no event loop."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

from storage.errors import StoreError, first_line
from storage.extras import how_to_install
from storage.link import Link
from storage.location import Location
from storage.sqlite.link import SqliteLink
from storage.transaction import Transaction


def connect(location: Location) -> Link:
    if not location.url:
        if location.has_left:
            raise StoreError(
                "The store is on PostgreSQL, but storage.url is not set. "
                f"Set it again, or delete {location.mark} to start anew."
            )
        if location.rescued.exists() and not location.file.exists():
            raise StoreError(
                f"The store vanished while the bot ran. Rename {location.rescued} to {location.file.name} "
                "to go on with it, or delete that to start anew."
            )
        return SqliteLink(location)
    if location.file.exists():
        raise StoreError(
            f"storage.url is set, but the store is still {location.file}. "
            "Run `threadwright store move`, or move that file away to start anew."
        )
    return connect_to_server(location)


def connect_to_server(location: Location) -> Link:
    _require_postgres_extra()
    from storage.postgres.link import PostgresLink

    return PostgresLink(location)


def is_behind_transaction_pooler(location: Location) -> bool:
    _require_postgres_extra()
    from storage.postgres.connecting import is_transaction_pooled

    return is_transaction_pooled(location.url)


def _require_postgres_extra() -> None:
    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise StoreError(f"storage.url needs the postgres extra; {how_to_install('postgres')}.")


def is_alive(location: Location, owner: str) -> bool:
    with snapshot(location) as tx:
        return bool(tx and tx.link.is_alive(owner))


@contextmanager
def snapshot(location: Location) -> Iterator[Transaction | None]:
    """For a command that only looks. None if the bot has never run."""
    if not (location.url or location.file.exists() or location.has_left or location.rescued.exists()):
        yield None
        return
    with _explaining(location, "read") as link:
        link.begin_reading()
        yield Transaction(link, time.time())


@contextmanager
def snapshots(location: Location, pause_seconds: float) -> Iterator[Iterator[Transaction]]:
    """Gives one read after another. A fault of the database anywhere in the block becomes a `StoreError`."""

    def reads(link: Link) -> Iterator[Transaction]:
        while True:
            link.begin_reading()
            yield Transaction(link, time.time())
            link.rollback()
            time.sleep(pause_seconds)

    with _explaining(location, "read") as link:
        yield reads(link)


@contextmanager
def exclusively(location: Location) -> Iterator[Transaction]:
    """One transaction for a command. It fails, rather than waits, if a frozen process holds the store."""
    with _explaining(location, "written") as link:
        link.begin_writing()
        yield (tx := Transaction(link, time.time()))
        tx.commit()


@contextmanager
def _explaining(location: Location, done: str) -> Iterator[Link]:
    with closing(connect(location)) as link:
        try:
            yield link
        except link.faults as error:
            raise link.explained(error) or StoreError(
                f"The store cannot be {done}: {first_line(error)}."
            ) from None
