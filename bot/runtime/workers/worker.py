"""A worker's side: it carries out the attempts that the gateway has handed out, with the same code."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from loguru import logger

from bot.runtime import recovery
from bot.runtime.attempts import Attempts
from bot.runtime.runner import Claim
from bot.runtime.services import Services
from storage import facts, runs, sessions
from storage.errors import first_line
from storage.owners import GATEWAY
from storage.postgres import orders
from storage.transaction import Transaction

PAUSE_SECONDS = 0.5
CANCEL_AGAIN_SECONDS = 2


class Worker:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._attempts = Attempts(services, GATEWAY)

    async def work(self, concurrency: int) -> None:
        """Until it is cancelled."""
        while True:
            await _cancellable(self._work_until_fault(concurrency))
            await asyncio.sleep(PAUSE_SECONDS)
            await self._store.write(lambda _: None)  # waits for the server, and says so once

    async def close(self) -> None:
        await self._attempts.close()

    async def _work_until_fault(self, concurrency: int) -> None:
        shutdown = self._services.shutdown
        try:
            await orders.work(self._store.location, concurrency, self._carry_out, lambda: shutdown.has_begun)
        except orders.SERVER_FAULTS as error:
            logger.warning("No work can be fetched: {}. Trying again.", first_line(error.__cause__ or error))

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
        except Exception:
            logger.exception("A run could not be taken up")

    async def _take(self, run_id: str, attempt: int) -> Claim | None:
        services = self._services

        def look_up(tx: Transaction) -> tuple[Claim | None, list[str]]:
            run = runs.find(tx, run_id)
            claim = Claim(run, sessions.get(tx, run.session_key)) if run and run.attempt == attempt else None
            return claim, facts.application_owners(tx, services.config.default_account)

        # In the writer's order, or an older look at the fences could arrive later and stop this attempt.
        claim, owners = await self._store.write(look_up)
        services.config = services.config.with_application_owners(owners)  # only the gateway asks Discord
        return claim


async def _cancellable(work: Coroutine[Any, Any, None]) -> None:
    """A cancellation can get lost while Procrastinate starts, or give way to a fault while it stops."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=CANCEL_AGAIN_SECONDS)
