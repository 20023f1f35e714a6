"""The writer: groups, faults of the machine, and other processes."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from storage import clock_jumps, deadlines, facts
from storage.errors import StoreError
from storage.location import FILE_NAME
from storage.store import Store
from storage.tables import Run
from storage.topics import Topic
from tests.harness import eventually
from tests.harness.postgres import store_in


async def occupy_writer(store):
    """Until the returned event is set, transactions wait, and so end up in one group."""
    entered, release = threading.Event(), threading.Event()
    store.write(lambda tx: (entered.set(), release.wait()))
    await asyncio.to_thread(entered.wait)
    return release


def remember(tx, name):
    facts.remember(tx, name, "yes")
    return tx


def remember_then_fail(tx, name):
    remember(tx, name)
    raise ValueError(name)


async def known(store, *names):
    return [name for name in names if await store.read(facts.recall, name)]


async def test_a_failing_transaction_changes_nothing_and_the_rest_of_its_group_stands(store):
    release = await occupy_writer(store)
    writes = [store.write(remember, "a"), store.write(remember_then_fail, "b"), store.write(remember, "c")]
    release.set()
    first, failure, last = await asyncio.gather(*writes, return_exceptions=True)

    assert first is last, "They were not committed together"
    assert isinstance(failure, ValueError)
    assert await known(store, "a", "b", "c") == ["a", "c"]


async def test_a_transaction_commits_although_its_caller_was_cancelled(store, logged):
    release = await occupy_writer(store)
    store.write(remember, "a").cancel()
    store.write(remember_then_fail, "b").cancel()
    release.set()
    await store.write(remember, "c")

    assert await known(store, "a", "b", "c") == ["a", "c"]
    assert not logged


async def test_transactions_run_in_order_across_groups(store):
    def append(tx, number):
        facts.remember(tx, "all", f"{facts.recall(tx, 'all') or ''} {number}")

    await asyncio.gather(*(store.write(append, number) for number in range(200)))

    assert (await store.read(facts.recall, "all")).split() == [str(number) for number in range(200)]


async def test_a_read_neither_waits_for_the_writer_nor_can_write(store):
    release = await occupy_writer(store)
    store.write(remember, "a")
    try:
        assert await known(store, "a") == []
        with pytest.raises(Exception, match=r"read-?only"):
            await store.read(remember, "b")
    finally:
        release.set()


async def test_closing_commits_what_was_submitted_and_takes_no_more(tmp_path):
    async with Store(store_in(tmp_path), "tests") as store:
        store.write(remember, "a")
    with pytest.raises(StoreError, match="shutting down"):
        store.write(remember, "b")

    async with Store(store_in(tmp_path), "tests") as store:
        assert await known(store, "a", "b") == ["a"]


@pytest.mark.only_sqlite
async def test_work_waits_through_a_lock(store, logged):
    await store.write(lambda tx: tx._cursor.execute("PRAGMA busy_timeout = 10").fetchall())
    with closing(sqlite3.connect(store.state_dir / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        write = store.write(remember, "a")
        await eventually(lambda: logged)
        assert not write.done()
    await write

    assert await known(store, "a") == ["a"]
    assert logged == [
        "The store cannot be written: database is locked. Work waits until it can.",
        "The store can be written again.",
    ]


@pytest.mark.only_sqlite
async def test_a_group_waits_through_a_full_disk_and_then_takes_effect_once(store, logged):
    most_pages = 1

    def count(tx):
        tx._cursor.execute(f"PRAGMA max_page_count = {most_pages}").fetchall()
        facts.remember(tx, "count", (facts.recall(tx, "count") or "") + "I")

    release = await occupy_writer(store)
    writes = asyncio.gather(store.write(count), store.write(facts.remember, "big", "x" * 1_000_000))
    release.set()
    await eventually(lambda: logged)
    most_pages = 1_000_000
    await writes

    assert "disk is full" in logged[0]
    assert await store.read(facts.recall, "count") == "I"
    assert await known(store, "big") == ["big"]


async def test_either_database_stores_nul_as_the_replacement_character(store):
    await store.write(facts.remember, "a\0", "b\0c")
    assert await store.read(facts.recall, "a\0") == "b\ufffdc"


def add_run(tx, due_at):
    run = {"id": "r", "session_key": "s", "root_key": "s", "lane": "chat", "turn": 1, "active_at": tx.now}
    tx.insert(Run, run | {"tree_id": "t", "asker": "a", "route": "r", "owner": "tests", "due_at": due_at})


async def test_a_freeze_between_reading_the_two_clocks_moves_no_deadline(tmp_path, monkeypatch):
    passed, freezes = 0, []

    def clock():
        nonlocal passed
        now = 1_000_000 + passed
        passed += freezes.pop() if freezes else 0
        return now

    monkeypatch.setattr(clock_jumps, "time", SimpleNamespace(monotonic=lambda: passed))
    async with Store(store_in(tmp_path), "tests", clock) as store:
        await store.write(add_run, 1_000_600)
        freezes.append(300)
        assert await store.write(deadlines.next_of_runs, "tests") == 1_000_600
        assert passed == 300


async def test_a_clock_that_goes_back_leaves_deadlines_as_far_off_as_they_were(tmp_path):
    now, began = 1_000_000, time.monotonic()
    async with Store(store_in(tmp_path), "tests", lambda: now + time.monotonic() - began) as store:
        await store.write(add_run, now + 600)
        now -= 86_400
        for _ in range(2):
            assert await store.write(deadlines.next_of_runs, "tests") == pytest.approx(now + 600, abs=10)


async def test_a_commit_on_another_connection_wakes_the_subscribers(store):
    seen = []
    store.subscribe(Topic.OUTBOX, lambda tx: facts.recall(tx, "news"), seen.append)
    await eventually(lambda: seen)

    async with Store(store.location, "other") as other:
        await other.write(lambda tx: remember(tx, "news").wake(Topic.OUTBOX))

    assert await eventually(lambda: seen[-1]) == "yes"


async def test_a_topic_tells_each_of_its_subscribers_until_that_one_cancels(store):
    first, second = [], []
    leaving = store.subscribe(Topic.OUTBOX, lambda tx: facts.recall(tx, "a"), first.append)
    store.subscribe(Topic.OUTBOX, lambda tx: facts.recall(tx, "a"), second.append)

    await store.write(lambda tx: remember(tx, "a").wake(Topic.OUTBOX))
    await eventually(lambda: "yes" in first and "yes" in second)
    leaving.cancel()
    await store.write(lambda tx: (facts.remember(tx, "a", "again"), tx.wake(Topic.OUTBOX)))

    assert (first[-1], second[-1]) == ("yes", "again")


async def test_a_subscriber_that_has_left_is_not_told_of_a_commit_that_was_under_way(store):
    seen, fetching, has_left = [], threading.Event(), threading.Event()
    subscription = store.subscribe(Topic.OUTBOX, lambda _: (fetching.set(), has_left.wait()), seen.append)
    await eventually(fetching.is_set)
    subscription.cancel()
    has_left.set()
    await store.write(lambda _: None)

    assert not seen


async def test_a_failing_subscriber_harms_neither_the_commit_nor_other_subscribers(store, logged):
    seen = []
    store.subscribe(Topic.QUEUE, lambda tx: 1 / 0, seen.append)
    store.subscribe(Topic.FENCES, lambda tx: 0, lambda zero: 1 / zero)
    store.subscribe(Topic.OUTBOX, lambda tx: facts.recall(tx, "a"), seen.append)

    await store.write(lambda tx: remember(tx, "a").wake(*Topic))

    assert seen[-1] == "yes"
    assert any("ZeroDivisionError" in line for line in logged)
