"""The engine inside a command, for as long as that command needs it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from uuid import uuid4

from bot.config.config import Config
from bot.core.background import Background
from bot.gateway.equipping import equipped
from bot.gateway.jobs import scheduled_jobs
from bot.gateway.logs import start_logging
from bot.runtime import engine, recovery
from bot.runtime.services import Services
from bot.runtime.turn_desk import TurnDesk
from bot.tools.builtin import TOOLS
from storage.errors import StoreError
from storage.store import Store

STUCK_SECONDS = 15

# A thread or a job would outlive the command.
_TOOLS = {name: tool for name, tool in TOOLS.items() if name != "cron"} | {
    "sessions_spawn": replace(TOOLS["sessions_spawn"], hidden=("thread", "mode"))
}


@asynccontextmanager
async def embedded(
    config: Config, *, discord_account: str | Iterable[str] | None = None
) -> AsyncIterator[tuple[Services, TurnDesk]]:
    """Work that is unfinished on leaving is cancelled: no other process would take its results."""
    owner = f"cli-{uuid4()}"
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store(config.store, owner))
        await stack.enter_async_context(_unless_stuck(store, config))
        services = await stack.enter_async_context(equipped(config, store, _TOOLS, owner))
        for account in [discord_account] if isinstance(discord_account, str) else discord_account or ():
            from bot.channels.discord.rest import rest_only

            await stack.enter_async_context(rest_only(services, account))
        jobs = scheduled_jobs()
        await services.store.write(engine.recover, jobs, config, services.owner)
        desk = await stack.enter_async_context(engine.running(services, jobs))
        try:
            yield services, desk
        finally:
            await store.write(recovery.cancel_work_of, services.config, {owner})


@asynccontextmanager
async def _unless_stuck(store: Store, config: Config) -> AsyncIterator[None]:
    """A gateway waits for a locked store as long as it takes, but somebody is waiting for a command."""

    async def watch() -> None:
        with suppress(TimeoutError):
            while True:
                await asyncio.sleep(STUCK_SECONDS / 5)
                await asyncio.wait_for(store.write(lambda _: None), STUCK_SECONDS)
        start_logging("silent", config.redact)  # each part is about to fail for the same reason
        limit.reschedule(0)
        await store.close()

    background, limit = Background(), asyncio.timeout(None)
    try:
        async with limit:
            background.start(watch())
            try:
                yield
            finally:
                await background.close()
    except (TimeoutError, StoreError):
        if not limit.expired():
            raise
        raise StoreError(
            f"The store could not be written for {STUCK_SECONDS:g} seconds. "
            "Restart the gateway if it is frozen, or free some disk space."
        ) from None
