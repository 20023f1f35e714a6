"""Moves the SQLite store to the server. The file stays the store until the very last step renames it."""

import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from storage import facts, shared_folders
from storage.backups import stamp
from storage.errors import StoreError, first_line
from storage.link import Link
from storage.location import Location
from storage.owners import GATEWAY
from storage.postgres import copying
from storage.sqlite import locks
from storage.sqlite.link import SqliteLink
from storage.transaction import Transaction

_MOVED = "fingerprint of the moved store"


class Moved(NamedTuple):
    rows: int  # 0 if an earlier try had got as far as the commit
    kept_in: Path


def move(location: Location, server: Link) -> Moved:
    with locks.alone(location.state_dir), closing(SqliteLink(location)) as file:
        try:
            _shut_others_out(file)
            rows = _commit_copy(file, server)
        except (file.faults, server.faults) as error:
            raise file.explained(error) or StoreError(
                f"The store was not moved, and the file is as it was: {first_line(error)}."
            ) from None
        shared_folders.mark(location)
        os.sync()
        kept = location.file.rename(location.file.with_name(f"{location.file.name}.moved-{stamp()}"))
    os.sync()
    return Moved(rows, kept)


def _shut_others_out(file: Link) -> None:
    """Leaving WAL mode folds the log into the file, and fails if anybody else has the file open."""
    try:
        file.driver.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE")
    except file.faults as error:
        if file.may_pass(error):
            raise StoreError(f"Another command may be using the store: {error}. Wait for it.") from None
        raise


def _commit_copy(file: Link, server: Link) -> int:
    fingerprint = copying.fingerprint(file)
    server.begin_writing()
    server.driver.execute("SET LOCAL idle_in_transaction_session_timeout = 0")  # the file may be slow
    if server.is_alive(GATEWAY):
        raise StoreError("A gateway is running on the database of storage.url. Stop it first.")
    tx = Transaction(server, 0)
    if facts.recall(tx, _MOVED) == fingerprint:
        return 0
    if not copying.is_empty(server):
        raise StoreError("The database of storage.url has data already. Name an empty one.")
    rows = copying.to_server(file, server)
    facts.remember(tx, _MOVED, fingerprint)
    tx.commit()
    return rows
