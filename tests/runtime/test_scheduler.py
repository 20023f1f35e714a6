"""The scheduler, with jobs of the tests' own."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from bot.runtime.scheduler import AsyncJob, Scheduler, TransactionJob, every, in_gateway
from storage import facts
from storage.store import Store
from storage.topics import Topic
from storage.transaction import Transaction
from tests.harness.postgres import store_in
from tests.harness.waiting import eventually


@pytest.fixture
async def store(tmp_path):
    async with Store(store_in(tmp_path), "tests") as store:
        yield store


@asynccontextmanager
async def scheduling(store, *jobs):
    (scheduler := Scheduler(SimpleNamespace(store=store, config=None, owner="tests"), jobs)).start()
    try:
        await wake(store)
        yield scheduler.timers
    finally:
        await scheduler.close()


async def wake(store):
    await store.write(Transaction.wake, Topic.DEADLINES)
    await store.write(lambda _: None)  # followers are told after the writers of their commit


def alarm_time(tx, owner):
    return float(facts.recall(tx, "alarm"))


def set_alarm(tx, seconds):
    facts.remember(tx, "alarm", str(tx.now + seconds))
    tx.wake(Topic.DEADLINES)


async def test_a_job_runs_by_name_at_its_stored_deadline_even_if_that_is_brought_forward(store):
    rung = []

    def ring(tx, config, owner):
        rung.append((owner, tx.now - alarm_time(tx, owner)))
        set_alarm(tx, 3600)

    await store.write(set_alarm, 1e300)
    alarm = TransactionJob("alarm", alarm_time, ring)
    async with scheduling(store, alarm, TransactionJob("elsewhere", every(1), ring, in_gateway)) as timers:
        assert [it.name for it in timers.get_jobs()] == ["alarm"]
        await store.write(set_alarm, 0.02)
        await eventually(lambda: rung)
    owner, lateness = rung[0]
    assert owner == "tests"
    assert lateness > -0.01


async def test_a_periodic_job_repeats_while_another_hangs_and_closing_cancels_that_one(store, caplog):
    ticks, hangs = [], []

    async def hang(_):
        hangs.append(asyncio.current_task())
        await asyncio.Event().wait()

    tick = TransactionJob("tick", every(0.01), lambda *_: ticks.append(1))
    async with scheduling(store, tick, AsyncJob("hang", every(0), hang)):
        await eventually(lambda: len(ticks) >= 3)
    assert [it.done() for it in hangs] == [True]
    assert not caplog.records


async def test_a_periodic_job_does_not_wait_for_a_clock_that_was_set_back(store):
    async with scheduling(store, TransactionJob("tick", every(60), print)) as timers:
        timers.reschedule_job("tick", trigger="date", run_date=datetime.now(UTC) + timedelta(days=1))
        await wake(store)
        assert timers.get_job("tick").next_run_time <= datetime.now(UTC) + timedelta(seconds=60)


async def test_a_job_that_fails_is_tried_again_at_the_next_wake_and_not_in_a_loop(store):
    attempts = []

    async def fail(_):
        attempts.append(1)
        raise OSError("Broken")

    async with scheduling(store, AsyncJob("broken", every(0), fail)) as timers:
        await eventually(lambda: attempts and not timers.get_jobs())
        before = len(attempts)
        await wake(store)
        await eventually(lambda: len(attempts) > before)
        await store.write(lambda _: None)
        await eventually(lambda: not timers.get_jobs())
        assert len(attempts) <= 3  # one for each wake: at the start, in `scheduling`, and here
