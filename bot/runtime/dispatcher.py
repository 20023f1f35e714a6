"""Starts queued runs while their lanes have room, and stops those whose fence has moved."""

import asyncio

from bot.config.config import Config
from bot.core.background import Background
from bot.core.routes import LOCAL_ASKER
from bot.runtime import recovery
from bot.runtime.runner import Claim, carry_out
from bot.runtime.scheduler import chat_timeout
from bot.runtime.services import Services
from storage import runs, sessions, turns
from storage.tables import Run, Session
from storage.transaction import Topic, Transaction

Attempt = tuple[str, int]


def claim_runs(tx: Transaction, config: Config, owner: str) -> list[Claim]:
    defaults = config.agents.defaults
    claimed = runs.claim(tx, owner, "chat", defaults.max_concurrent, chat_timeout(config))
    claimed += runs.claim(tx, owner, "subagent", defaults.subagents.max_concurrent)
    return [Claim(run, _session_of(tx, run)) for run in claimed]


def _session_of(tx: Transaction, run: Run) -> Session:
    session = sessions.get(tx, run.session_key)
    turn = turns.find(tx, run.tree_id) if run.asker == LOCAL_ASKER and not session.depth else None
    return sessions.as_if(session, turn.model, turn.thinking) if turn else session


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._background = Background()
        self._attempts: dict[Attempt, asyncio.Task[None]] = {}
        self._closing = False

    def start(self) -> None:
        store, owner = self._services.store, self._services.owner
        store.follow(Topic.QUEUE, lambda tx: claim_runs(tx, self._services.config, owner), self._launch)
        store.follow(Topic.FENCES, lambda tx: runs.running_attempts(tx, owner), self._stop_others)

    async def close(self) -> None:
        """Puts the runs back into their queues, to go on at the next start."""
        self._closing = True
        self._services.store.unfollow(Topic.QUEUE)
        await self._background.close()
        await self._services.store.write(recovery.suspend, self._services.owner)

    def _launch(self, claims: list[Claim]) -> None:
        if not self._closing:
            for claim in claims:
                self._attempts[claim.run.id, claim.run.attempt] = self._background.start(self._attempt(claim))

    async def _attempt(self, claim: Claim) -> None:
        try:
            await carry_out(self._services, claim)
        except Exception:
            # Not even its failure could be stored. That counts as a crash, so it cannot repeat for ever.
            await self._services.store.write(recovery.resume_attempt, self._services.config, claim.run)
            raise
        finally:
            self._attempts.pop((claim.run.id, claim.run.attempt), None)

    def _stop_others(self, running: set[Attempt]) -> None:
        for attempt in self._attempts.keys() - running:
            self._attempts.pop(attempt).cancel()
