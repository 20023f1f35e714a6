"""Puts the parts together, and takes them apart in the opposite order."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from loguru import logger

from bot.channels.cards import CardKeeper
from bot.channels.discord.client import Client
from bot.channels.streaming import Streamer
from bot.config.config import Config
from bot.models.client import Models
from bot.runtime import engine
from bot.runtime.services import Services
from bot.tools.builtin import TOOLS
from bot.tools.tool import Tool
from storage.owners import GATEWAY, own
from storage.store import Store
from storage.writer import Clock


@asynccontextmanager
async def open_gateway(
    config: Config,
    on_fatal: Callable[[], None],
    *,
    clock: Clock = time.time,
    tools: Mapping[str, Tool] = TOOLS,
) -> AsyncIterator[Services]:
    """If Discord refuses the bot for good, `on_fatal` is called, and leaving the block raises why."""
    async with AsyncExitStack() as stack:
        stack.enter_context(own(config.state_dir, GATEWAY))
        store = await stack.enter_async_context(Store(config.state_dir, clock))
        services = Services(config, store, Models(config), tools, GATEWAY)
        stack.push_async_callback(services.models.close)
        discord = config.channels.discord
        if discord.enabled and discord.token:
            await stack.enter_async_context(_discord(services, discord.token.get_secret_value(), on_fatal))
        else:
            missing = "DISCORD_BOT_TOKEN" if discord.enabled else "channels.discord.enabled to true"
            logger.warning("Running without Discord. To connect, set {}.", missing)
        services.listeners.append(Streamer(services).on_event)
        await stack.enter_async_context(engine.running(services))
        (cards := CardKeeper(services)).start()
        stack.push_async_callback(cards.close)
        yield services


@asynccontextmanager
async def _discord(services: Services, token: str, on_fatal: Callable[[], None]) -> AsyncIterator[None]:
    async with Client(services) as client:
        await client.recall_owners()
        connection = asyncio.create_task(client.serve(token))
        connection.add_done_callback(lambda _: on_fatal())
        try:
            yield
        finally:
            connection.cancel()
            await client.background.close(grace_seconds=1)
            with suppress(asyncio.CancelledError):
                await connection
