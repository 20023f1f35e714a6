"""The gateway's side: it takes back what dead workers held, and shows what live ones are doing."""

import asyncio
from contextlib import suppress

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.runtime import recovery
from bot.runtime.services import Services
from bot.runtime.workers.relay import Receiver
from storage import runs
from storage.errors import StoreError
from storage.owners import GATEWAY
from storage.postgres import holders, orders
from storage.transaction import Transaction

FORGET_AFTER_LEASES = 6
NO_WORKER = "No worker is alive, so sub-agents wait. Start one with `threadwright worker`."


def take_back(tx: Transaction, config: Config, lease_seconds: float) -> None:
    """This moves the fence, so a worker that was only frozen can commit nothing more."""
    for run in orders.abandoned_runs(tx, lease_seconds):
        recovery.resume_attempt(tx, config, run)


class Overseer:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._lease = services.store.location.lease_seconds
        self._background = Background()
        self._receiver = Receiver(services)

    def start(self) -> None:
        self._background.keep_running("progress receiver", self._receiver.listen)
        self._background.keep_running("worker monitor", self._keep_watch)
        self._background.keep_running("lease cleaner", self._forget_the_dead)

    async def close(self) -> None:
        await self._background.close()

    async def _keep_watch(self) -> None:
        while True:
            with suppress(StoreError):  # the writer has logged it
                await self._look()
            await asyncio.sleep(self._lease / 10)

    async def _forget_the_dead(self) -> None:
        absent: holders.Absent = set()
        while True:
            with suppress(StoreError):
                absent = await self._store.write(holders.forget_dead, absent)
            await asyncio.sleep(self._lease * FORGET_AFTER_LEASES)

    async def _look(self) -> None:
        heard_of = self._receiver.started.copy()
        alive, running = await self._store.write(self._inspect)
        self._receiver.end(heard_of - running)
        if not alive and self._services.workers != 0:
            logger.warning(NO_WORKER)
        self._services.workers = alive

    def _inspect(self, tx: Transaction) -> tuple[int, set[str]]:
        take_back(tx, self._services.config, self._lease)
        running = {run_id for run_id, _ in runs.running_attempts(tx, GATEWAY)}
        return orders.workers_alive(tx, self._lease), running
