"""What a gateway, an embedded run and a worker all begin with."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

from bot.agent.outcome import Outcome
from bot.channels.outbound import OutboundChannels
from bot.config.config import Config
from bot.core.channel_history import HistoryQuery, HistoryResult, Readers
from bot.core.routes import OUTBOUND, Route
from bot.models.client import Models
from bot.plugins.loading import load_plugins, with_tools_of
from bot.runtime.native import run_agent
from bot.runtime.places import PlaceFollower
from bot.runtime.runner import RunContext
from bot.runtime.services import Services
from bot.sessions import runtimes
from bot.tools.tool import Tool
from storage.store import Store


@asynccontextmanager
async def equipped(
    config: Config, store: Store, builtin: Mapping[str, Tool], owner: str
) -> AsyncIterator[Services]:
    tools = with_tools_of(plugins := load_plugins(config), builtin)
    services = Services(config, store, Models(config, store.clock), tools, owner, plugins=plugins)
    services.channels[Route(OUTBOUND, "", "").sender] = OutboundChannels(services)
    services.executors = {runtimes.AGENT: run_agent, runtimes.ACP: _run_coding_agent}
    services.read_history = partial(_read_history, services)
    (places := PlaceFollower(services)).start()
    try:
        yield services
    finally:
        await places.close()
        await services.models.close()


async def _run_coding_agent(services: Services, context: RunContext) -> Outcome:
    """Loads the ACP SDK for the first coding agent, off the event loop, since that is slow."""
    await asyncio.to_thread(import_module, "bot.runtime.acp.work")
    from bot.runtime.acp.work import run_coding_agent

    return await run_coding_agent(services, context)


async def _read_history(services: Services, readers: Readers, query: HistoryQuery) -> HistoryResult:
    """A worker or an embedded run loads discord.py only when it first reads."""
    await asyncio.to_thread(import_module, "bot.channels.discord.history")
    from bot.channels.discord.history import DiscordHistory

    return await services.holdings.shared(DiscordHistory).read(services.config, readers, query)
