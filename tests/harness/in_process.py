"""The whole gateway inside the test's own process: it starts in milliseconds, and its clock can be moved."""

import asyncio
import time
from contextlib import AsyncExitStack

from bot.config.loading import config_from
from bot.gateway.jobs import scheduled_jobs
from bot.gateway.wiring import open_gateway
from bot.gateway.working import open_worker
from bot.runtime.scheduler import AsyncJob, run_transaction_jobs
from bot.tools.builtin import TOOLS
from storage import outbox, runs, tasks
from storage.owners import GATEWAY
from tests.harness.config import merged
from tests.harness.postgres import storage_settings, store_in
from tests.harness.waiting import PATIENCE, NeverHappened


async def run_every_job(services):
    """Does what the scheduler would do within a minute."""
    jobs = scheduled_jobs()
    await services.store.write(run_transaction_jobs, jobs, services.config, services.owner)
    for job in jobs:
        if isinstance(job, AsyncJob) and job.enabled(services.config, services.owner):
            await job.run(services)


class InProcessBot:
    def __init__(self, state_dir, discord, config):
        self.state_dir = state_dir
        self.workspace = state_dir / "workspace"
        self.store = store_in(state_dir)
        self.config = config | storage_settings(state_dir)
        self.tools = dict(TOOLS)
        self.services = self.worker = None
        self.gave_up = asyncio.Event()  # where a process of its own would exit
        self._discord = discord
        self._skipped_seconds = 0.0
        self._stack = AsyncExitStack()

    async def start(self, overrides=None):
        self.config = merged(self.config, overrides or {})
        config, gateway = config_from(self.config, state_dir=self.state_dir), self._discord.gateway
        earlier = set(gateway.sessions)
        self.services = await self._stack.enter_async_context(
            open_gateway(config, on_fatal=self.gave_up.set, clock=self.now, tools=self.tools)
        )
        if self.store.url:
            worker = open_worker(config, 100, clock=self.now, tools=self.tools)
            self.worker = await self._stack.enter_async_context(worker)
        await self._discord.until(lambda: set(gateway.sessions) - earlier, "the bot to identify")

    async def stop(self):
        """A clean stop. Only a process of its own can crash."""
        await self._stack.aclose()
        self.services = self.worker = None

    def now(self):
        return time.time() + self._skipped_seconds

    async def skip(self, seconds):
        """Move the clock and, if the bot is running, let it do what has become due."""
        self._skipped_seconds += seconds
        if self.services:
            await run_every_job(self.services)

    async def skip_to_noon(self):
        """For tests of a day's spending, which midnight UTC would cut in two."""
        await self.skip(43_200 - self.now() % 86_400)

    async def tasks(self):
        """Every task, oldest first."""
        return (await self.services.store.read(tasks.newest_first))[::-1]

    async def settle(self, within=PATIENCE):
        """Wait until no run is live and all is posted. After that, nothing more happens by itself."""

        def busy(tx):
            return runs.all_live(tx) or outbox.next_in_each_place(tx, GATEWAY)

        await self.until(lambda tx: not busy(tx), "the bot to have nothing left to do", within)

    async def until(self, probe, what="the condition", within=PATIENCE):
        """Return the first truthy `probe(tx)` on the store."""
        deadline = time.monotonic() + within
        while not (found := await self.services.store.write(probe)):
            if time.monotonic() > deadline:
                raise NeverHappened(f"Waited {within:g} s for {what}.\n\n{self._discord.changes.report()}")
            await asyncio.sleep(0.005)
        return found

    def report(self):
        return ""  # pytest shows the log
