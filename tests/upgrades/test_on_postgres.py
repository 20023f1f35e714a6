"""The migrations make the same of a released store on PostgreSQL as on SQLite."""

import lzma
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from storage import schema
from storage.database import snapshot
from storage.location import Location
from storage.tables import Origin
from tests.harness.postgres import shared_server
from tests.upgrades.setting import STORES

pytestmark = pytest.mark.only_postgres

_ATTACH = (
    "UPDATE entries SET body = replace(body, 'marzipan', "
    "'100%\\n[Runtime] Attached and saved as attachments/1000000000000000099/pay.csv')"
)


def upload_as_released(file, url):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as server, closing(sqlite3.connect(file)) as old:
        schema.upgrade(server)
        for table in Origin.metadata.sorted_tables:
            if columns := ", ".join(f'"{it[1]}"' for it in old.execute(f"PRAGMA table_info({table.name})")):
                with server.connection.cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
                    for row in old.execute(f"SELECT {columns} FROM {table.name}"):
                        copy.write_row(row)
    engine.dispose()


def rows(store):
    with snapshot(store) as tx:
        tables = Origin.metadata.tables.items()
        return {name: sorted(map(tuple, tx.tuples(it.select())), key=str) for name, it in tables}


def test_a_released_store_on_a_server_is_upgraded_like_a_file(tmp_path, monkeypatch):
    file, server = Location(tmp_path), Location(tmp_path / "other", shared_server().new_database("template0"))
    file.file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(file.file)) as old, old:
        old.execute(_ATTACH)
    with monkeypatch.context() as released:
        released.setattr(schema, "REVISION", "0002")
        upload_as_released(file.file, server.url)

    upgraded = rows(server)

    assert upgraded["saved_files"]
    assert upgraded == rows(file)
