"""The engine inside a command, for as long as that command needs it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

from bot.config.config import Config
from bot.models.client import Models
from bot.runtime import engine, recovery
from bot.runtime.services import Services
from bot.runtime.turn_desk import TurnDesk
from bot.tools.builtin import TOOLS
from storage.owners import own
from storage.store import Store


@asynccontextmanager
async def embedded(
    config: Config, *, discord_account: str | None = None
) -> AsyncIterator[tuple[Services, TurnDesk]]:
    """Work that is unfinished on leaving is cancelled: no other process would take its results."""
    owner = f"cli-{uuid4()}"
    async with AsyncExitStack() as stack:
        stack.enter_context(own(config.state_dir, owner))
        store = await stack.enter_async_context(Store(config.state_dir))
        services = Services(config, store, Models(config), TOOLS, owner)
        stack.push_async_callback(services.models.close)
        if discord_account:
            from bot.channels.discord.rest import rest_only

            await stack.enter_async_context(rest_only(services, discord_account))
        desk = await stack.enter_async_context(engine.running(services))
        try:
            yield services, desk
        finally:
            await store.write(recovery.cancel_work_of, services.config, {owner})
