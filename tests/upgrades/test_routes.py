"""The routes of a store that kept them as JSON arrays."""

import lzma

import pytest

from bot.core.routes import decode_route
from storage.database import snapshot
from storage.tables import Origin
from tests.upgrades.setting import STORES

pytestmark = pytest.mark.only_sqlite


def test_every_route_gets_its_kind_and_keeps_its_key(scene):
    scene.bot.store.file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with snapshot(scene.bot.store) as tx:
        rows = [
            dict(zip(table.columns.keys(), row, strict=True))
            for table in Origin.metadata.tables.values()
            for row in tx.tuples(table.select())
        ]

    stored = {value for row in rows for name, value in row.items() if name.endswith("route") and value}
    assert {decode_route(it).encode() for it in stored} == stored
    assert {(it.kind, bool(it.parent)) for it in map(decode_route, stored) if it.guild} == {
        ("channel", False),
        ("thread", True),
    }
    assert all(decode_route(row["route"]).place == row["place"] for row in rows if row.get("place"))
