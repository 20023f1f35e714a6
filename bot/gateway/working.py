"""Puts a worker together. It has no Discord, no API and no timers: those are the gateway's."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from uuid import uuid4

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.core.errors import ConfigError
from bot.gateway.equipping import equipped
from bot.runtime import engine
from bot.runtime.services import Services
from bot.tools.builtin import TOOLS
from bot.tools.tool import Tool
from storage import shared_folders
from storage.store import Store
from storage.writer import Clock


@asynccontextmanager
async def open_worker(
    config: Config, concurrency: int, *, clock: Clock = time.time, tools: Mapping[str, Tool] = TOOLS
) -> AsyncIterator[Services]:
    if not config.store.url:
        raise ConfigError("A worker needs storage.url, the PostgreSQL database that the gateway uses.")
    owner = f"worker-{uuid4()}"
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store(config.store, owner, clock))
        if unseen := await store.read(shared_folders.unseen, config.store):
            raise ConfigError(f"{unseen}. A worker needs the gateway's folders, mounted at the same paths.")
        from bot.runtime.workers.relay import Transmitter
        from bot.runtime.workers.worker import Worker

        services = await stack.enter_async_context(equipped(config, store, tools, owner))
        await stack.enter_async_context(engine.holding(services))
        services.progress_listeners.append((transmitter := Transmitter(services)).on_progress)
        stack.push_async_callback((worker := Worker(services)).close)
        stack.push_async_callback((background := Background()).close)
        background.keep_running("progress sender", transmitter.transmit)
        background.keep_running("worker", partial(worker.work, concurrency))
        logger.info("Working on up to {} tasks at a time.", concurrency)
        yield services
