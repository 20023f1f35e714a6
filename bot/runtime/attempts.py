"""The attempts that this process is carrying out. Each is stopped once its fence has moved."""

import asyncio

from bot.core.background import Background
from bot.runtime import recovery
from bot.runtime.runner import Claim, execute_run
from bot.runtime.services import Services
from bot.runtime.shutdown import Stopping
from storage import runs
from storage.topics import Topic

Attempt = tuple[str, int]


class Attempts:
    def __init__(self, services: Services, owner: str) -> None:
        """`owner` is the name that the runs bear. A worker's bear the gateway's."""
        self._services = services
        self._background = Background()
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}
        services.store.subscribe(Topic.FENCES, lambda tx: runs.running_attempts(tx, owner), self._stop_others)

    def launch(self, claim: Claim) -> asyncio.Task[None]:
        task = self._tasks[claim.run.id, claim.run.attempt] = self._background.start(self._attempt(claim))
        self._services.shutdown.track(task)
        return task

    async def close(self) -> None:
        await self._background.close()

    async def _attempt(self, claim: Claim) -> None:
        try:
            await execute_run(self._services, claim)
        except Stopping:
            await self._services.store.write(recovery.suspend_attempt, claim.run.id, claim.run.attempt)
        except Exception:
            # Not even its failure could be stored. That counts as a crash, so it cannot repeat for ever.
            await self._services.store.write(recovery.resume_attempt, self._services.config, claim.run)
            raise
        finally:
            self._tasks.pop((claim.run.id, claim.run.attempt), None)

    def _stop_others(self, running: set[Attempt]) -> None:
        for attempt in self._tasks.keys() - running:
            self._tasks.pop(attempt).cancel()
