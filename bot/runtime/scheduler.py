"""Runs named jobs on APScheduler, each at the next deadline that it finds in the store.

APScheduler holds only copies of the deadlines. A job reads the store again when it runs, so running it
early or twice does no harm, and a restart loses nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from loguru import logger

from bot.config.config import Config
from bot.runtime.services import Services
from storage.owners import GATEWAY
from storage.topics import Topic
from storage.transaction import Transaction

MAX_DELAY_SECONDS = 86_400  # a later deadline may not fit into a datetime

NextDue = Callable[[Transaction, str], float | None]  # for the process of that name
Condition = Callable[[Config, str], bool]


def always(config: Config, owner: str) -> bool:
    return True


def in_gateway(config: Config, owner: str) -> bool:
    return owner == GATEWAY


def every(seconds: float) -> NextDue:
    """Return the `next_due` of a periodic job. The scheduler never puts off a time that it has set."""
    return lambda tx, _: tx.now + seconds


@dataclass(frozen=True, slots=True)
class TransactionJob:
    """A job whose action is one transaction. It also runs at start-up, before any input is accepted."""

    name: str
    next_due: NextDue
    action: Callable[[Transaction, Config, str], None]
    enabled: Condition = always

    async def run(self, services: Services) -> None:
        await services.store.write(self.action, services.config, services.owner)


@dataclass(frozen=True, slots=True)
class AsyncJob:
    """A job whose action also works outside the store, on files or the network."""

    name: str
    next_due: NextDue
    run: Callable[[Services], Awaitable[None]]
    enabled: Condition = always


ScheduledJob = TransactionJob | AsyncJob


def run_transaction_jobs(tx: Transaction, jobs: Iterable[ScheduledJob], config: Config, owner: str) -> None:
    """Act on all stored deadlines that have passed, in the order of `jobs`."""
    for job in jobs:
        if isinstance(job, TransactionJob) and job.enabled(config, owner):
            job.action(tx, config, owner)
    tx.wake(Topic.DEADLINES)


class Scheduler:
    """Keeps one APScheduler job for each registered job that has a deadline.

    It asks for the deadlines after each commit that wakes `Topic.DEADLINES`. The store also wakes that
    topic every 30 seconds and when the clock jumps, which retries failed jobs and corrects the timers.
    """

    def __init__(self, services: Services, jobs: Iterable[ScheduledJob]) -> None:
        self._services = services
        self._jobs = list(jobs)
        self._running: dict[str, asyncio.Task[Any] | None] = {}
        # A second instance can start before the first has noted that it runs. It returns at once.
        defaults = {"misfire_grace_time": None, "max_instances": 2}
        self.timers = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)

    def start(self) -> None:
        self.timers.start()
        store = self._services.store
        self._subscription = store.subscribe(Topic.DEADLINES, self._read_deadlines, self._set_timers)

    async def close(self) -> None:
        """Cancel the jobs that are running, and wait for them to end."""
        self._subscription.cancel()
        self.timers.pause()
        self.timers.shutdown()
        await asyncio.sleep(0)  # APScheduler shuts down, and cancels the jobs, in the loop's next pass
        await asyncio.gather(*filter(None, self._running.values()))

    def _read_deadlines(self, tx: Transaction) -> list[tuple[ScheduledJob, float | None]]:
        config, owner = self._services.config, self._services.owner
        return [(job, job.next_due(tx, owner)) for job in self._jobs if job.enabled(config, owner)]

    def _set_timers(self, deadlines: list[tuple[ScheduledJob, float | None]]) -> None:
        """Bring each timer forward to its deadline. One that is now too early costs only an idle run."""
        now, store_now = datetime.now(UTC), self._services.store.clock()
        for job, due_at in deadlines:
            if due_at is None or job.name in self._running:
                continue
            when = now + timedelta(seconds=min(due_at - store_now, MAX_DELAY_SECONDS))
            timer = self.timers.get_job(job.name)
            if timer is None:
                self.timers.add_job(self._run, "date", [job], id=job.name, name=job.name, run_date=when)
            elif when < timer.next_run_time:
                timer.reschedule("date", run_date=when)
        self.timers.wakeup()  # its sleep does not count the time for which the machine slept

    async def _run(self, job: ScheduledJob) -> None:
        if job.name in self._running:
            return
        self._running[job.name] = asyncio.current_task()
        # APScheduler would log the cancellation at shutdown as a failure.
        with suppress(asyncio.CancelledError), logger.catch(message=f"The {job.name} job failed"):
            try:
                await job.run(self._services)
            finally:
                del self._running[job.name]
            await self._services.store.write(Transaction.wake, Topic.DEADLINES)
