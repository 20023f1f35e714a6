"""The store on a real server, through lost connections and absences."""

import asyncio
import threading
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace

import pytest
from sqlalchemy.dialects.postgresql import psycopg

import storage.postgres
from storage import facts, writer
from storage.database import connect, is_alive
from storage.errors import StoreError
from storage.postgres import holders
from storage.store import Store
from storage.tables import Fact
from tests.harness import eventually
from tests.harness.postgres import shared_server, store_in
from tests.storage.test_statements import prepared_statements, sql_of

pytestmark = pytest.mark.only_postgres


@pytest.fixture
def location(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "RETRY_SECONDS", 0.02)
    return store_in(tmp_path)


@asynccontextmanager
async def cutting_commits(location, cuts):
    """A proxy that cuts one connection for each of `cuts`: "before" or "after" a COMMIT gets through."""
    port = shared_server().port

    async def connected(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        cut = None

        async def carry(source, sink):
            nonlocal cut
            with closing(to_client), closing(to_server), suppress(ConnectionError):
                while data := await source.read(65536):
                    if sink is to_server and cuts and b"; COMMIT" in data:
                        cut = cuts.pop()
                    if cut == "before" or (cut == "after" and sink is to_client):
                        return
                    sink.write(data)

        await asyncio.gather(carry(from_client, to_server), carry(from_server, to_client))

    # On a loop of its own, since opening a store blocks this one.
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()

    def there(work):
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    async def close():
        proxy.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    proxy = await there(asyncio.start_server(connected, "127.0.0.1", 0))
    try:
        yield replace(
            location, url=location.url.replace(f":{port}/", f":{proxy.sockets[0].getsockname()[1]}/")
        )
    finally:
        await there(close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def count(tx):
    number = int(found.value) + 1 if (found := tx.find(Fact, "count")) else 1
    facts.remember(tx, "count", str(number))
    return number


@pytest.mark.parametrize("cuts", [["before"], ["after"], ["after", "before", "before"]], ids=" ".join)
async def test_a_commit_whose_connection_is_cut_takes_effect_once(location, cuts):
    waiting = list(cuts)
    async with cutting_commits(location, waiting) as proxied, Store(proxied, "gateway") as store:
        assert [await store.write(count) for _ in range(3)] == [1, 2, 3]
        assert not waiting


@pytest.mark.parametrize(
    "unread", ["", "SELECT repeat('x', 50000000)"], ids=["idle", "with an answer unread"]
)
async def test_a_process_that_freezes_while_writing_holds_up_no_other_for_long(location, unread):
    with closing(connect(replace(location, lease_seconds=1))) as frozen:
        async with Store(location, "gateway") as store:
            frozen.begin_writing()
            frozen.driver.pgconn.send_query(unread.encode())

            assert await asyncio.wait_for(store.write(count), 20) == 1


async def test_a_dead_processs_row_is_cleared_and_one_that_was_only_away_goes_on(location):
    def owners():
        rows = shared_server().execute("SELECT owner FROM holders ORDER BY owner", location.url)
        return [owner for (owner,) in rows]

    async with Store(location, "gateway") as store, Store(location, "worker-alive"):
        with closing(connect(location)) as away:
            away.own("worker-away")
            away.driver.close()
            await eventually(lambda: not is_alive(location, "worker-away"))
            absent = await store.write(holders.forget_dead, set())
            assert owners() == ["gateway", "worker-alive", "worker-away"]
            await store.write(holders.forget_dead, absent)
            assert owners() == ["gateway", "worker-alive"]

            away.begin_writing()
            away.rollback()
            assert owners() == ["gateway", "worker-alive", "worker-away"]


@pytest.mark.parametrize("password", ["se%cret", "se@cret", "1/cret"])
def test_a_password_that_breaks_the_url_is_not_shown(location, password):
    with pytest.raises(StoreError, match="not a valid URL") as refusal:
        connect(replace(location, url=location.url.replace("tests@", f"tests:{password}@")))

    assert "cret" not in str(refusal.value)


def test_the_server_can_prepare_every_statement(location):
    dialect, refused = psycopg.dialect(paramstyle="numeric_dollar"), {}
    with closing(connect(location)) as link:
        for name, statement in (*prepared_statements(), *prepared_statements(storage.postgres)):
            sql = sql_of(statement, dialect)
            if error := link.driver.pgconn.prepare(b"", sql.encode()).error_message:
                refused[name] = error

    assert refused == {}
