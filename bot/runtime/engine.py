"""Starts and stops everything that acts on the store."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from bot.config.config import Config
from bot.runtime import recovery
from bot.runtime.copier import TranscriptCopier
from bot.runtime.dispatcher import Dispatcher
from bot.runtime.expiry import ErasedFileRemover
from bot.runtime.questioner import Questioner
from bot.runtime.recordings import RecordingWorker
from bot.runtime.scheduler import ScheduledJob, Scheduler, run_transaction_jobs
from bot.runtime.sender import Sender
from bot.runtime.services import Services
from bot.runtime.turn_desk import TurnDesk
from bot.sessions.approvals import asking
from bot.sessions.search import indexing
from storage import bindings, work
from storage.owners import GATEWAY
from storage.topics import Topic
from storage.transaction import Transaction


def recover(tx: Transaction, jobs: Sequence[ScheduledJob], config: Config, owner: str) -> None:
    """Comes before anything new is taken in, which could otherwise revive what has run out."""
    if owner == GATEWAY:
        recovery.recover(tx, config, owner)
    run_transaction_jobs(tx, jobs, config, owner)


@asynccontextmanager
async def running(services: Services, jobs: Sequence[ScheduledJob]) -> AsyncIterator[TurnDesk]:
    """Each part begins by looking for work, so a start after a crash is like any other."""
    services.store.subscribe(Topic.BINDINGS, bindings.places, partial(setattr, services, "bound_since"))
    services.store.subscribe(Topic.APPROVALS, asking.tell_outcomes, lambda _: None)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(holding(services))
        for part in (
            TranscriptCopier(services.store, lambda: indexing.catch_up(services.store, services.config)),
            ErasedFileRemover(services),
            RecordingWorker(services),
            Sender(services),
            Questioner(services),
            Scheduler(services, jobs),
            desk := TurnDesk(services),
            Dispatcher(services),
        ):
            part.start()
            stack.push_async_callback(part.close)
        yield desk


@asynccontextmanager
async def holding(services: Services) -> AsyncIterator[None]:
    """Closes what tools keep as soon as its work has ended, wherever that was decided."""
    holdings = services.holdings
    services.store.subscribe(
        Topic.ENDS, lambda tx: work.ended_among(tx, holdings.holders()), holdings.release
    )
    try:
        yield
    finally:
        await asyncio.gather(holdings.close(), services.mcp.close())
