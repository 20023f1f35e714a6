"""The event log: its subscribers, and the ends of its rows."""

import asyncio
import threading

import pytest

from storage import erasure, events, retention
from storage.store import Store
from storage.tables import Run
from tests.harness import eventually


def record(tx, *outcomes, root="agent:main:main"):
    run = Run(id="r", session_key=root, root_key=root, tree_id="t", task_id=None)
    for outcome in outcomes:
        events.record(tx, "run.ended", run, outcome)


def subscribe(store, cursor=0):
    outcomes = []
    store.subscribe_to_events(cursor, lambda event: outcomes.append(event.outcome))
    return outcomes


async def test_each_subscriber_reads_from_its_own_cursor_also_what_another_process_commits(store):
    await store.write(record, "first")
    from_the_start, from_now = subscribe(store), subscribe(store, await store.read(events.last_id))

    async with Store(store.location, "other") as other:
        await other.write(record, "second")
    await eventually(lambda: from_now)
    await store.write(record, "third")

    await eventually(lambda: "third" in from_now)
    assert (from_the_start, from_now) == (["first", "second", "third"], ["second", "third"])


async def test_a_backlog_of_several_batches_arrives_whole(store):
    outcomes = [str(number) for number in range(2 * events.BATCH_SIZE + 1)]
    await store.write(record, *outcomes)

    seen = subscribe(store)

    await eventually(lambda: outcomes[-1] in seen)
    assert seen == outcomes


async def test_an_event_arrives_once_although_the_writer_is_ahead_of_the_event_loop(store):
    seen, commits = subscribe(store), []
    for outcome in ("first", "second", "third"):
        recorded = threading.Event()
        commits.append(store.write(lambda tx, it=outcome, done=recorded: (record(tx, it), done.set())))
        assert recorded.wait(30)  # blocks the loop, and so the cursor, while the writer goes on
    await asyncio.gather(*commits)

    await eventually(lambda: "third" in seen)
    assert seen == ["first", "second", "third"]


async def test_a_transaction_that_is_rolled_back_leaves_no_event(store):
    def record_then_fail(tx):
        record(tx, "undone")
        raise ValueError("undone")

    seen = subscribe(store)
    with pytest.raises(ValueError, match="undone"):
        await store.write(record_then_fail)
    await store.write(record, "done")

    assert await eventually(lambda: seen) == ["done"]


async def test_erasure_and_retention_remove_events_and_a_cursor_still_finds_the_next(store):
    await store.write(record, "kept", root="agent:main:other")
    await store.write(record, "erased")
    cursor = await store.read(events.last_id)

    await store.write(erasure.erase, "agent:main:main")
    await store.write(lambda tx: retention.forget_before(tx, tx.now - 60))
    assert [it.outcome for it in await store.read(events.after, 0)] == ["kept"]
    await store.write(lambda tx: retention.forget_before(tx, tx.now + 60))
    assert not await store.read(events.after, 0)

    await store.write(record, "new")
    assert [it.outcome for it in await store.read(events.after, cursor)] == ["new"]
