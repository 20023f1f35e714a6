"""Puts the parts together, and takes them apart in the opposite order."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from loguru import logger

from bot.channels.cards import CardKeeper
from bot.channels.discord.client import Client
from bot.channels.streaming import Streamer
from bot.channels.terminal import Terminals
from bot.config.config import Config
from bot.core.background import Background
from bot.gateway import api, revoking
from bot.gateway.equipping import equipped
from bot.gateway.health import EventMetrics
from bot.gateway.jobs import scheduled_jobs
from bot.gateway.logs import log_event
from bot.runtime import engine, old_files
from bot.runtime.services import Services
from bot.tools.builtin import TOOLS
from bot.tools.tool import Tool
from storage import bindings, events, pairings, shared_folders
from storage.owners import GATEWAY
from storage.store import Store
from storage.topics import Topic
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
        store = await stack.enter_async_context(Store(config.store, GATEWAY, clock))
        event_metrics, cursor = EventMetrics(), await store.write(events.last_id)
        store.subscribe_to_events(cursor, log_event)
        store.subscribe_to_events(cursor, event_metrics.count)
        await old_files.put_away(store, config)
        services = await stack.enter_async_context(equipped(config, store, tools, GATEWAY))
        jobs = scheduled_jobs()
        await store.write(engine.recover, jobs, config, GATEWAY)
        if store.location.url:
            workspaces = [agent.workspace for agent in config.agents_by_id.values()]
            await store.write(shared_folders.publish, store.location, workspaces)
        clients = await _connect_accounts(stack, services, on_fatal)
        stack.push_async_callback((checks := Background()).close)
        for asked in await store.write(revoking.end_unheard_work, services):
            checks.start(revoking.end_if_role_was_lost(services, asked))
        if not services.has_hooks:  # a draft would show what they have yet to see
            services.progress_listeners.append(Streamer(services).on_progress)
        terminals = Terminals(services)
        desk = await stack.enter_async_context(engine.running(services, jobs))
        if store.location.url:
            from bot.runtime.workers.overseer import Overseer

            (overseer := Overseer(services)).start()
            stack.push_async_callback(overseer.close)
        (cards := CardKeeper(services)).start()
        stack.push_async_callback(cards.close)
        routes = api.routes_to(services, desk, terminals, clients, event_metrics)
        await stack.enter_async_context(api.serving(config, routes))
        yield services


async def _connect_accounts(
    stack: AsyncExitStack, services: Services, on_fatal: Callable[[], None]
) -> dict[str, Client]:
    config, store, clients = services.config, services.store, {}
    store.subscribe(Topic.PAIRINGS, pairings.approved_since, partial(setattr, services, "paired_since"))
    # The first message may come before the engine runs.
    services.bound_since = await store.write(bindings.places)
    for name, account in config.accounts.items():
        if account.enabled and account.token:
            clients[name] = await stack.enter_async_context(
                _discord(services, name, account.token.get_secret_value(), on_fatal)
            )
    if not clients:
        key = config.key_of(config.default_account, "enabled")
        missing = "DISCORD_BOT_TOKEN" if config.account(config.default_account).enabled else f"{key} to true"
        logger.warning("Running without Discord. To connect, set {}.", missing)
    return clients


@asynccontextmanager
async def _discord(
    services: Services, account: str, token: str, on_fatal: Callable[[], None]
) -> AsyncIterator[Client]:
    async with Client(services, account) as client:
        await client.recall()
        connection = asyncio.create_task(client.serve(token))
        connection.add_done_callback(lambda _: on_fatal())
        try:
            yield client
        finally:
            connection.cancel()
            await client.intake.close()
            await client.background.close(grace_seconds=1)
            with suppress(asyncio.CancelledError):
                await connection
