"""What an admin does with a store on PostgreSQL: moving it there, commands, backups and health."""

import asyncio
import json
import os
import shutil
import socket
from contextlib import closing
from pathlib import Path

import aiohttp
import psycopg
import pytest
from sqlalchemy import JSON, Boolean, Float, Integer
from sqlmodel import SQLModel

from bot.cli.checks.state import check_store
from bot.config.loading import config_from
from bot.core.errors import ConfigError
from bot.gateway.address import HOST, look_up
from bot.gateway.wiring import open_gateway
from bot.gateway.working import open_worker
from storage import database, outbox, sessions
from storage.database import exclusively, snapshot
from storage.location import Location
from storage.owners import GATEWAY
from storage.postgres import copying
from storage.sqlite import locks
from storage.tables import Holder, Note, Session
from storage.transaction import Transaction, rows_of
from tests.harness import SEND, say, spawn
from tests.harness.acting import hold, slash, statuses
from tests.harness.config import REMOVE, merged
from tests.harness.postgres import shared_server

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")

pytestmark = pytest.mark.only_postgres

TABLES = [table for table in SQLModel.metadata.sorted_tables if table.name != Holder.__tablename__]


def point(bot, url):
    bot.store = Location(bot.state_dir, url)
    bot.config = merged(bot.config, {"storage": {"url": url or REMOVE}})


def set_url(state_dir, url):
    (state_dir / "config.json5").write_text(json.dumps({"storage": {"url": url}} if url else {}))


@pytest.fixture
def store(tmp_path, threadwright):
    """A SQLite store with one session, and a config that names an empty database."""
    os.environ["ANTHROPIC_API_KEY"] = "unused"  # a config needs a model
    with exclusively(Location(folder := tmp_path / ".threadwright")) as tx:
        sessions.create(tx, "agent:main:main", "main")
    set_url(folder, url := shared_server().new_database())
    return Location(folder, url)


def crash_in(monkeypatch, threadwright, owner, name):
    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, crash)
        assert threadwright("store", "move")[0] == 130


def sample(column, number):
    kinds = {JSON: ["é\t\\", {"n": None}], Boolean: number == 1, Float: 1e9 / 7, Integer: number}
    plain = next((it for kind, it in kinds.items() if isinstance(column.type, kind)), f"{number}\t\\N\n'é🧵")
    return None if column.nullable and number == 2 else plain


def everything(location):
    with snapshot(location) as tx:
        rows = {it.name: tx.tuples(it.select().order_by(*it.primary_key)) for it in TABLES}
    return rows | {"facts": [it for it in rows["facts"] if "fingerprint" not in it.name]}


def test_every_column_of_every_table_survives_a_move_a_backup_and_the_way_back(threadwright, store, tmp_path):
    with exclusively(file := Location(store.state_dir)) as tx:
        for table, number in ((table, number) for table in TABLES for number in (1, 2)):
            tx.run(table.insert().inline(), **{column.name: sample(column, number) for column in table.c})
    before = everything(file)

    assert json.loads(threadwright("store", "move", "--json")[1])["rows"] == sum(map(len, before.values()))
    assert everything(store) == before
    indexes, server = "SELECT indexdef FROM pg_indexes ORDER BY 1", shared_server()
    assert server.execute(indexes, store.url) == server.execute(indexes, server.url_of("migrated"))
    with snapshot(store) as tx:
        copying.to_file(tx.link, tmp_path / "copy")
    assert everything(Location(tmp_path / "copy")) == before
    with exclusively(store) as tx:
        tx.insert(Note, {"scope": "", "session_key": "", "text": "new"})
        assert sorted(note.id for note in tx.all(rows_of(Note))) == [1, 2, 3]


async def test_unfinished_work_and_unsent_posts_go_on_after_a_move_and_search_finds_the_past(scene, admin):
    url = scene.bot.store.url
    point(scene.bot, "")
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    dug = hold(scene, "Dig", "Gold")
    await scene.bot.start()
    scene.discord.faults.hold(SEND, sendable := asyncio.Event())
    scene.discord.mention("Plan the zeppelin")
    await scene.model.wait_for("Dig")
    await scene.bot.until(lambda tx: any("Started" in it.content for it in outbox.all_pending(tx)))
    assert "zeppelin" in (await admin("sessions", "search", "zeppelin"))[1]
    point(scene.bot, url)
    assert "Stop it first" in (await admin("store", "move"))[2]
    await scene.bot.stop()

    assert (await admin("store", "move"))[0] == 0
    sendable.set()
    dug.set()
    await scene.bot.start()
    await scene.discord.wait_for_post("Gold")
    await scene.bot.settle()
    assert [len(scene.discord.posts(text)) for text in ("Started", "Gold")] == [1, 1]
    assert "zeppelin" in (await admin("sessions", "search", "zeppelin"))[1]


@pytest.mark.parametrize(("owner", "name"), [(copying, "_count"), (Transaction, "commit"), (Path, "rename")])
def test_a_move_that_was_cut_short_is_finished_by_running_it_again(
    threadwright, store, monkeypatch, owner, name
):
    crash_in(monkeypatch, threadwright, owner, name)
    assert "agent:main:main" in threadwright("sessions")[1]

    assert threadwright("store", "move")[0] == 0
    assert "PostgreSQL already" in threadwright("store", "move")[1]
    assert "agent:main:main" in threadwright("sessions")[1]
    (kept,) = store.state_dir.glob("store.sqlite3*")
    assert "moved" in kept.name


def test_a_file_that_was_used_after_its_copy_is_not_given_up_for_it(threadwright, store, monkeypatch):
    crash_in(monkeypatch, threadwright, Path, "rename")
    with exclusively(Location(store.state_dir)) as tx:
        sessions.create(tx, "agent:main:later", "main")

    assert "has data already" in threadwright("store", "move")[2]
    assert store.file.exists()


def test_a_row_that_the_server_refuses_leaves_the_database_empty_and_the_file_in_use(threadwright, store):
    with exclusively(Location(store.state_dir)) as tx:
        tx.update(Session, "agent:main:main", depth=2**40)

    code, _, error = threadwright("store", "move")
    assert (code, error.count("\n"), "was not moved" in error) == (1, 1, True)
    with closing(database.connect_to_server(store)) as link:
        assert copying.is_empty(link)
    assert store.file.exists()


def test_a_move_refuses_while_the_file_or_the_database_is_in_use(threadwright, store):
    with locks.own(store.state_dir, "cli-1"):
        assert "A command is running" in threadwright("store", "move")[2]
    with snapshot(Location(store.state_dir)):
        assert "Another command" in threadwright("store", "move")[2]
    with closing(database.connect_to_server(store)) as link:
        link.own(GATEWAY)
        assert "A gateway is running" in threadwright("store", "move")[2]
    assert threadwright("store", "move")[0] == 0


def test_losing_the_url_after_a_move_starts_no_empty_store(threadwright, store):
    threadwright("store", "move")
    set_url(store.state_dir, "")

    for command in (
        ["sessions"],
        ["backup"],
        ["pairing", "revoke", "1"],
        ["agent", "--local", "--agent=main", "-mHi"],
    ):
        code, _, error = threadwright(*command)
        assert (code, "storage.url is not set" in error) == (1, True)
    assert not store.file.exists()


@pytest.mark.parametrize(
    "command",
    [
        "store move",
        "sessions",
        "tasks",
        "pairing",
        "usage",
        "backup",
        "worker",
        "agent --local --agent=main -mHi",
    ],
)
def test_a_wrong_login_or_a_missing_extra_is_one_line_without_the_password(
    threadwright, store, monkeypatch, command
):
    if command != "store move":
        store.file.unlink()
    set_url(store.state_dir, store.url.replace("tests@", "nobody:hunter2@"))
    code, _, error = threadwright(*command.split())
    assert (code, error.count("\n"), "storage.url" in error, "hunter2" in error) == (1, 1, True, False)

    monkeypatch.setattr(database, "find_spec", lambda _: None)
    assert "--extra postgres" in threadwright(*command.split())[2]


async def test_a_backup_of_the_server_is_restored_into_an_empty_database(scene, admin, tmp_path):
    scene.model.script("Plan", spawn("Dig"), say("Started"))
    hold(scene, "Dig")
    await scene.bot.start()
    scene.discord.mention("Plan the zeppelin")
    await scene.model.wait_for("Dig")
    await admin("sessions", "search", "zeppelin")
    await admin("backup", "--output", backup := tmp_path / "state.zip")
    assert "Stop it first" in (await admin("backup", "restore", backup))[2]
    await scene.bot.stop()

    assert "store move" in (await admin("backup", "restore", backup))[1]
    assert "has data already" in (await admin("store", "move"))[2]
    point(scene.bot, "")
    assert "zeppelin" in (await admin("sessions", "search", "zeppelin"))[1]
    point(scene.bot, shared_server().new_database("template0"))
    assert (await admin("store", "move"))[0] == 0
    await scene.bot.start()
    await scene.drain()
    assert await statuses(scene) == ["cancelled"]


async def test_status_doctor_and_metrics_count_the_workers_and_say_why_tasks_wait(scene):
    async def told(workers):
        await scene.eventually(lambda: services.workers == workers)
        address = look_up(scene.bot.state_dir)
        headers = {"Authorization": f"Bearer {address.token}"}
        async with aiohttp.request("GET", f"http://{HOST}:{address.port}/metrics", headers=headers) as got:
            assert f"threadwright_workers {workers}.0" in await got.text()
        findings = await asyncio.to_thread(list, check_store(config.state_dir, config, fix=False))
        return await slash(scene, "status"), " ".join(finding.message for finding in findings)

    settings = merged(scene.bot.config, {"storage": {"leaseSeconds": 3}})
    config = config_from(settings, state_dir=scene.bot.state_dir)
    async with open_gateway(config, on_fatal=lambda: None) as services:
        await scene.discord.until(lambda: scene.discord.gateway.sessions, "the bot to identify")
        assert all("No worker is alive" in text for text in await told(0))
        async with open_worker(config, 1):
            assert all("1 worker alive" in text for text in await told(1))


async def test_a_worker_that_lacks_the_gateways_folders_refuses_to_start(scene, tmp_path):
    async def refusal(state_dir):
        with pytest.raises(ConfigError) as raised:
            async with open_worker(config_from(scene.bot.config, state_dir=state_dir), 1):
                pass
        return str(raised.value)

    (workspace := tmp_path / "project").mkdir()
    await scene.bot.start({"agents": {"defaults": {"workspace": str(workspace)}}})
    await scene.bot.stop()

    assert f"state folder is {scene.bot.state_dir}" in await refusal(tmp_path / "elsewhere")
    workspace.rename(tmp_path / "unmounted")
    assert f"{workspace} is missing" in await refusal(scene.bot.state_dir)
    scene.bot.store.mark.unlink()
    assert "not the same folder" in await refusal(scene.bot.state_dir)


@pytest.mark.skipif(not PGBOUNCER, reason="needs PgBouncer")
@pytest.mark.parametrize(("mode", "rotates"), [("session", 0), ("transaction", 0), ("transaction", 1)])
async def test_doctor_tells_a_transaction_pooler_from_one_that_keeps_sessions(scene, mode, rotates):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    server_port = shared_server().port
    url = scene.bot.store.url.replace(f":{server_port}/", f":{port}/")
    (settings := scene.bot.state_dir / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={HOST} port={server_port} user=tests\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        f"pool_mode = {mode}\nserver_round_robin = {rotates}\n"
    )
    as_user = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    pooler = await asyncio.create_subprocess_exec(
        PGBOUNCER, *as_user, settings, stderr=asyncio.subprocess.PIPE
    )
    try:
        await pooler.stderr.readuntil(b"process up")
        with psycopg.connect(url) as one, psycopg.connect(url) as two, psycopg.connect(url) as three:
            for connection in (one, two, three):  # fills the pool
                connection.execute("SELECT 1")
        config = config_from(
            merged(scene.bot.config, {"storage": {"url": url}}), state_dir=scene.bot.state_dir
        )
        first, *_ = check_store(config.state_dir, config, fix=False)
    finally:
        pooler.kill()
        await pooler.communicate()

    assert ("transaction pooler" if mode == "transaction" else "database answers") in first.message
