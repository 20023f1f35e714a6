"""Keeps the stored deadlines. APScheduler holds a single job, and that job asks the store what is due."""

import asyncio
from datetime import UTC, datetime
from importlib import import_module

from loguru import logger

from bot.config.config import Config
from bot.core.amounts import duration
from bot.core.background import Background
from bot.runtime import due_jobs, expiry, outcomes, queue_notices, recovery
from bot.runtime.services import Services
from bot.sessions import threads
from bot.sessions.approvals import deciding
from bot.subagents import lifecycle, results
from bot.subagents.worktrees import sweeping
from bot.turns import course
from bot.undo import forgetting
from storage import bindings, deadlines, retention, runs, schedules, sessions, tasks, turns
from storage.owners import GATEWAY
from storage.topics import Topic
from storage.transaction import Transaction

SWEEP_SECONDS = 60
FORGET_SECONDS = 3600  # each time passes over all the old tasks and trees that have to stay
CHAT_TIMEOUT_SECONDS = 48 * 3600


def chat_timeout(config: Config) -> float:
    configured = config.agents.defaults.timeout_seconds
    return CHAT_TIMEOUT_SECONDS if configured is None else configured


def fire_due(tx: Transaction, config: Config, owner: str = GATEWAY) -> None:
    course.end_overdue(tx, config, owner)
    for task in (task for task in tasks.due(tx) if task.owner == owner):
        progress = results.progress_at_timeout(tx, config, sessions.get(tx, task.child_key), task)
        lifecycle.end_task(tx, config, task, "timed_out", progress)
    deciding.expire_due(tx, owner)
    for run in (run for run in runs.due(tx) if run.owner == owner):
        turn = turns.find(tx, run.tree_id)
        if run.state == "queued" or (turn and turn.ended_at is None):  # --timeout overrides timeoutSeconds
            runs.release(tx, run)
        else:
            limit = duration(chat_timeout(config))
            reason = f"This took too long, and was stopped after {limit} (`timeoutSeconds`)."
            outcomes.abandon(tx, config, run, sessions.get(tx, run.session_key), "timed_out", reason)
    queue_notices.tell_due(tx, config, owner)
    if owner == GATEWAY:
        threads.end_due(tx, config)
        sessions.archive_due(tx)
    tx.wake(Topic.DEADLINES)


class Scheduler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._alarms: asyncio.Queue[datetime] = asyncio.Queue()
        self._set_for = float("inf")
        self._forgotten_before = float("-inf")
        self._background = Background()

    def start(self) -> None:
        self._background.keep_running("timer", self._keep_timer)
        self._background.keep_running("sweep", self._keep_sweeping)
        self._subscription = self._services.store.subscribe(Topic.DEADLINES, self._next_due, self._set_timer)

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    async def sweep(self) -> None:
        """Also makes up for a timer that a sleeping laptop or a changed clock has thrown off."""
        services = self._services
        await services.store.write(recovery.sweep, services.config, services.owner)
        await self._fire()
        if services.owner == GATEWAY:
            await self._forget()
            await sweeping.sweep(services)
        await forgetting.expire(services.config, services.store)

    async def _forget(self) -> None:
        store, days = self._services.store, self._services.config.session.retention_days
        cutoff = store.clock() - days * 86_400
        if days and abs(cutoff - self._forgotten_before) >= FORGET_SECONDS:
            while await store.write(retention.forget_before, cutoff):
                pass
            await expiry.remove_expired(store, self._services.config, cutoff)
            self._forgotten_before = cutoff

    async def _keep_sweeping(self) -> None:
        """Not by APScheduler, which would wait for a clock that was set back to catch up."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with logger.catch(message="The sweep failed"):
                await self.sweep()

    async def _keep_timer(self) -> None:
        """Most turns end long before any deadline is near, so APScheduler is loaded for the first that is."""
        when = await self._alarms.get()
        library = await asyncio.to_thread(import_module, "apscheduler.schedulers.asyncio")
        timers = library.AsyncIOScheduler(
            timezone=UTC,
            job_defaults={"misfire_grace_time": None},
            # This one calls a job on the spot, so the task that the job starts is ours to stop.
            executors={"default": {"class": "apscheduler.executors.debug:DebugExecutor"}},
        )
        timers.start()
        try:
            while True:
                timers.add_job(self._start_firing, "date", run_date=when, id="due", replace_existing=True)
                when = await self._alarms.get()
        finally:
            timers.shutdown(wait=False)

    def _start_firing(self) -> None:
        self._background.start(self._fire())

    async def _fire(self) -> None:
        self._set_for = float("inf")
        services = self._services
        await services.store.write(fire_due, services.config, services.owner)
        if self._runs_jobs:
            await due_jobs.fire_all(services)

    @property
    def _runs_jobs(self) -> bool:
        return self._services.owner == GATEWAY and self._services.config.cron.enabled

    def _set_timer(self, due_at: float | None) -> None:
        now = self._services.store.clock()
        # A timer that should have fired by now was thrown off by a change of the clock.
        if due_at is not None and not now < self._set_for <= due_at:
            self._set_for = due_at
            when = datetime.now(UTC).timestamp() + due_at - now
            self._alarms.put_nowait(datetime.fromtimestamp(when, UTC))

    def _next_due(self, tx: Transaction) -> float | None:
        """Later deadlines are left to a later sweep."""
        owner, until = self._services.owner, tx.now + 2 * SWEEP_SECONDS
        times = deadlines.of_owner(tx, owner)
        if owner == GATEWAY:
            times += [bindings.next_due(tx), sessions.next_due(tx, until)]
        if self._runs_jobs:
            times.append(schedules.next_due(tx))
        return min((due_at for due_at in times if due_at is not None and due_at <= until), default=None)
