"""Starts queued runs while their lanes have room: in this process, or on a worker."""

from bot.config.config import Config
from bot.core.routes import LOCAL_ASKER
from bot.runtime import recovery
from bot.runtime.attempts import Attempts
from bot.runtime.runner import Claim
from bot.runtime.services import Services
from bot.runtime.timeouts import chat_timeout
from storage import approvals, runs, sessions, turns
from storage.owners import GATEWAY
from storage.tables import Run, Session
from storage.topics import Topic
from storage.transaction import Transaction


def claim_runs(tx: Transaction, config: Config, owner: str, *, with_workers: bool = False) -> list[Claim]:
    """Returns those that are for this process. One place admits them all, so caps and turns hold anywhere."""
    defaults = config.agents.defaults
    chats = runs.claim(tx, owner, "chat", defaults.max_concurrent, chat_timeout(config))
    slots = defaults.subagents.max_concurrent + (_asking_agents(tx, owner) if config.acp.enabled else 0)
    children = runs.claim(tx, owner, "subagent", slots)
    # A coding agent's process outlives its runs, so they all stay here.
    if with_workers and (away := [run for run in children if not sessions.get(tx, run.session_key).harness]):
        from storage.postgres import orders

        orders.hand_out(tx, away)
        children = [run for run in children if run not in away]
    return [Claim(run, _session_of(tx, run)) for run in (*chats, *children)]


def _asking_agents(tx: Transaction, owner: str) -> int:
    """A coding agent's run cannot be parked while it waits for a person, so its slot is lent instead."""
    asking = {approval.session_key for approval in approvals.all_open(tx) if approval.owner == owner}
    return sum(bool(sessions.get(tx, key).harness) for key in asking)


def _session_of(tx: Transaction, run: Run) -> Session:
    session = sessions.get(tx, run.session_key)
    turn = turns.find(tx, run.tree_id) if run.asker == LOCAL_ASKER and not session.depth else None
    return sessions.as_if(session, turn.model, turn.thinking) if turn else session


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._attempts = Attempts(services, services.owner)
        self._with_workers = bool(services.store.location.url) and services.owner == GATEWAY

    def start(self) -> None:
        self._subscription = self._services.store.subscribe(Topic.QUEUE, self._claim, self._launch)

    async def close(self) -> None:
        """Puts the runs back into their queues, to go on at the next start."""
        self._subscription.cancel()
        await self._attempts.close()
        await self._services.store.write(recovery.suspend, self._services.owner)

    def _claim(self, tx: Transaction) -> list[Claim]:
        if self._services.shutdown.has_begun:
            return []
        return claim_runs(tx, self._services.config, self._services.owner, with_workers=self._with_workers)

    def _launch(self, claims: list[Claim]) -> None:
        for claim in claims:
            self._attempts.launch(claim)
