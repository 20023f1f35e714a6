"""Every row of a store, from SQLite to PostgreSQL or back. The tables' metadata says what there is."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from pathlib import Path
from typing import Any

import orjson
from psycopg.types.string import TextLoader
from sqlalchemy import Table

from storage.errors import StoreError
from storage.link import Link
from storage.location import Location
from storage.sqlite.link import SqliteLink
from storage.tables import Holder
from storage.transaction import table_of

BATCH = 200  # rows in memory at a time

_HOLDERS = table_of(Holder)  # tells of connections, which stay behind
_TABLES = [table for table in _HOLDERS.metadata.sorted_tables if table is not _HOLDERS]
_PLAIN_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = %s::regclass AND NOT indisunique
"""


def is_empty(link: Link) -> bool:
    return not any(link.driver.execute(f'SELECT 1 FROM "{it.name}" LIMIT 1').fetchone() for it in _TABLES)


def fingerprint(file: Link) -> str:
    digest = blake2b(digest_size=16)
    for table in _TABLES:
        for batch in _batches(file.driver.cursor(), table):
            digest.update(orjson.dumps([table.name, batch]))
    return digest.hexdigest()


def to_server(file: Link, server: Link) -> int:
    """Within the caller's transactions. Returns the number of rows."""
    return sum(_upload(file, server, table) for table in _TABLES)


def to_file(server: Link, folder: Path) -> None:
    """Makes a SQLite store in `folder` from the caller's snapshot."""
    with closing(SqliteLink(Location(folder))) as file:
        try:
            file.begin_writing()
            for table in _TABLES:
                insert = f"INSERT INTO {_with_columns(table)} VALUES ({', '.join('?' * len(table.c))})"
                with server.driver.cursor(name="copying") as cursor:
                    cursor.adapters.register_loader("json", TextLoader)
                    for batch in _batches(cursor, table):
                        file.driver.executemany(insert, batch)
            file.driver.execute("INSERT INTO fulltext (fulltext) VALUES ('rebuild')")
            file.commit(None)
        except file.faults as error:
            raise StoreError(f"The store cannot be copied: {error}.") from None


def _upload(file: Link, server: Link, table: Table) -> int:
    execute = server.driver.execute
    # Building an index once is much quicker than keeping it up to date row by row.
    indexes = execute(_PLAIN_INDEXES, [table.name]).fetchall()
    for name, _ in indexes:
        execute(f"DROP INDEX {name}")
    with server.driver.cursor().copy(f"COPY {_with_columns(table)} FROM STDIN") as copy:
        for batch in _batches(file.driver.cursor(), table):
            for row in batch:
                copy.write_row(row)
    for _, definition in indexes:
        execute(definition)
    if (serial := table.autoincrement_column) is not None:
        execute(
            f'SELECT setval(pg_get_serial_sequence(%s, %s), max("{serial.name}")) FROM "{table.name}"',
            [table.name, serial.name],
        )
    execute(f'ANALYZE "{table.name}"')
    if (arrived := _count(server, table)) != (sent := _count(file, table)):
        raise StoreError(f"Only {arrived} of {sent} rows of {table.name} arrived, so nothing was moved.")
    return arrived


def _batches(cursor: Any, table: Table) -> Iterator[Sequence[Any]]:
    cursor.execute(f'SELECT {_columns(table)} FROM "{table.name}"')
    while batch := cursor.fetchmany(BATCH):
        yield batch


def _count(link: Link, table: Table) -> int:
    return int(link.driver.execute(f'SELECT count(*) FROM "{table.name}"').fetchone()[0])


def _columns(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.c)


def _with_columns(table: Table) -> str:
    return f'"{table.name}" ({_columns(table)})'
