"""The numbers of a store in which each task had its own."""

import lzma
import sqlite3
from contextlib import closing

import pytest

from bot.subagents import targets
from storage import sessions, tasks
from storage.database import snapshot
from tests.upgrades.setting import STORES

pytestmark = pytest.mark.only_sqlite


def test_a_sub_agent_keeps_its_first_number_and_the_old_ones_still_resolve(scene):
    scene.bot.store.file.write_bytes(lzma.decompress((STORES / "0002.sqlite3.xz").read_bytes()))
    with closing(sqlite3.connect(scene.bot.store.file)) as store, store:
        store.row_factory = sqlite3.Row
        first = dict(store.execute("SELECT * FROM tasks WHERE label = 'crates'").fetchone())
        later = first | {"created_at": first["created_at"] + 1, "ended_at": first["ended_at"] + 1}
        nested = {"id": "nested", "number": 1, "requester_key": first["child_key"], "child_key": "below"}
        for row in (later | {"id": "follow-up", "number": 7}, later | nested):
            store.execute(f"INSERT INTO tasks VALUES ({', '.join('?' * len(row))})", list(row.values()))

    with snapshot(scene.bot.store) as tx:
        root, child = (sessions.get(tx, first[key]) for key in ("requester_key", "child_key"))
        assert {it.number for it in tasks.of_child(tx, child.key)} == {first["number"]}
        asked = ((root, first["number"]), (root, 7), (root, 8), (child, 8), (child, 1))
        found = [targets.resolve(tx, requester, f"#{number}").id for requester, number in asked]
        assert found == ["follow-up", "follow-up", "nested", "nested", "nested"]
        assert tasks.number_for(tx, root.key, "new") == 9
