"""A worker's side: it carries out the attempts that the gateway has handed out, with the same code."""

import asyncio

from loguru import logger

from bot.runtime import recovery
from bot.runtime.attempts import Attempts
from bot.runtime.runner import Claim
from bot.runtime.services import Services
from storage import facts, runs, sessions
from storage.errors import first_line
from storage.owners import GATEWAY
from storage.postgres import jobs
from storage.transaction import Transaction

PAUSE_SECONDS = 0.5


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._attempts = Attempts(services, GATEWAY)

    async def work(self, concurrency: int) -> None:
        """Until it is cancelled."""
        try:
            while True:
                try:
                    await jobs.work(self._store.location, concurrency, self._carry_out)
                except jobs.SERVER_FAULTS as error:
                    logger.warning("No work can be fetched ({}); trying again.", first_line(error))
                await asyncio.sleep(PAUSE_SECONDS)
        finally:
            await self._attempts.close()

    async def _carry_out(self, run_id: str, attempt: int) -> None:
        running = None
        try:
            if claim := await self._take(run_id, attempt):
                await asyncio.wait([running := self._attempts.launch(claim)])
        except asyncio.CancelledError:
            if running:
                running.cancel()
            await self._store.write(recovery.suspend_attempt, run_id, attempt)
            raise

    async def _take(self, run_id: str, attempt: int) -> Claim | None:
        services = self._services

        def look_up(tx: Transaction) -> tuple[Claim | None, list[str]]:
            run = runs.find(tx, run_id)
            claim = Claim(run, sessions.get(tx, run.session_key)) if run and run.attempt == attempt else None
            return claim, facts.application_owners(tx, services.config.default_account)

        claim, owners = await self._store.read(look_up)
        services.config = services.config.with_application_owners(owners)  # only the gateway asks Discord
        return claim
