"""The gateway process, from taking its lock to letting go of it."""

import asyncio
import gc
import resource
import signal
from contextlib import AsyncExitStack, suppress

from loguru import logger

from bot.channels.discord.client import Client
from bot.config.config import Config
from bot.core.background import Background
from bot.gateway.logs import start_logging
from bot.models.client import Models
from bot.runtime import engine
from bot.runtime.services import Services
from bot.tools.builtin import TOOLS
from storage.owners import GATEWAY, own
from storage.store import Store

MOST_OPEN_FILES = 10_240  # each model stream is one, and macOS refuses more


async def serve(config: Config) -> None:
    """Runs until SIGINT or SIGTERM."""
    start_logging(config.logging.level, config.redact)
    for warning in config.warnings:
        logger.warning(warning)
    _raise_open_file_limit()
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with AsyncExitStack() as stack:
        stack.enter_context(own(config.state_dir, GATEWAY))
        store = await stack.enter_async_context(Store(config.state_dir))
        services = Services(config, store, Models(config), TOOLS, GATEWAY)
        stack.push_async_callback(services.models.close)
        stack.push_async_callback((background := Background()).close)
        background.start(_warm_up(services))
        discord = config.channels.discord
        if discord.enabled and discord.token:
            client = await stack.enter_async_context(Client(services))
            stack.push_async_callback(client.background.close, 1)
            await client.recall_owners()
            connection = asyncio.create_task(client.serve(discord.token.get_secret_value()))
            stack.push_async_callback(_disconnect, connection)
            connection.add_done_callback(lambda _: stopping.set())
        else:
            logger.warning("Running without Discord. To connect, set DISCORD_BOT_TOKEN.")
        await stack.enter_async_context(engine.running(services))
        await stopping.wait()


async def _disconnect(connection: asyncio.Task[None]) -> None:
    """Raises whatever ended the connection, if it was not us."""
    connection.cancel()
    with suppress(asyncio.CancelledError):
        await connection


async def _warm_up(services: Services) -> None:
    try:
        await services.models.warm_up()
    finally:
        # What has been loaded by now stays for good, so the collector need never walk it.
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)
        gc.enable()


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
