"""The gateway, or a worker, as a process: its log, its signals and its resources."""

import asyncio
import os
import resource
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress

from loguru import logger

from bot.config.config import Config
from bot.config.loading import reload_config
from bot.config.sources import Sources
from bot.core.background import Background, first_of
from bot.core.errors import ConfigError
from bot.gateway.logs import start_logging
from bot.gateway.reloading import reloading
from bot.gateway.standby import stand_by
from bot.host import sandbox
from bot.runtime.services import Services
from bot.tools.shell import rules
from storage.errors import Unreachable
from storage.owners import OwnerAlive, Superseded

Opening = Callable[[Config, Callable[[], None]], AbstractAsyncContextManager[Services]]

FINISH_SECONDS = 20.0  # for the calls in flight
STOP_SECONDS = 28.0  # for the whole stop; the service units and compose.yaml allow 30
MOST_OPEN_FILES = 10_240  # each model stream is one, and macOS refuses more


async def serve(config: Config, opening: Opening) -> None:
    """Runs until SIGINT or SIGTERM, or until what was opened calls the function that it was given."""
    _log_as_set_in(config)
    for warning in config.warnings:
        logger.warning(warning)
    _raise_open_file_limit()
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _stop, stopping, number)
    has_stood_by = False
    while not stopping.is_set():
        try:
            await _run(config, opening, stopping)
            return
        except Superseded:  # while it was starting
            await _start_over()
        except OwnerAlive:
            if not config.store.url:
                raise
        except Unreachable:
            if not has_stood_by:  # then the URL may be wrong
                raise
        has_stood_by = True
        await first_of(stopping.wait(), stand_by(config.store))
        with suppress(ConfigError):  # a broken edit is reported once the gateway runs
            config = reload_config(config, Sources())
        _log_as_set_in(config)


async def _run(config: Config, opening: Opening, stopping: asyncio.Event) -> None:
    failed = asyncio.Event()
    async with opening(config, failed.set) as services:
        (aside := Background()).start(_start_over_once_superseded(services))
        try:
            await services.models.warm_up()
            async with reloading(services, _log_as_set_in):
                aside.start(_say_how_commands_run(services))
                await first_of(stopping.wait(), failed.wait())
            if stopping.is_set():  # a fatal error is reported at once
                await services.shutdown.drain(FINISH_SECONDS)
        finally:
            await aside.close()


async def _start_over_once_superseded(services: Services) -> None:
    await services.store.superseded.wait()  # wakes before any of the writes that were refused
    await _start_over(services.holdings.close(), services.mcp.close())


async def _start_over(*ending_programs: Awaitable[None]) -> None:
    """As in a crash: all that this process has in hand is now another's to send."""
    logger.warning("Another process has taken over while this one was away. Starting over.")
    logger.remove()  # each part is about to fail for that reason
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*ending_programs, return_exceptions=True), 1)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


async def _say_how_commands_run(services: Services) -> None:
    config, why_no_sandbox = services.config, await sandbox.why_unusable(services.holdings)
    logger.info("Commands: {}.", rules.summary(config, config.default_agent, "", why_no_sandbox))


def _log_as_set_in(config: Config) -> None:
    start_logging(config.logging.level, config.redact, config.logging.console_style)


def _stop(stopping: asyncio.Event, signal_number: int) -> None:
    """A locked store or a dead network may delay a stop, but not past a deadline or a second signal."""
    deadline = threading.Timer(0 if stopping.is_set() else STOP_SECONDS, _quit, [signal_number])
    deadline.daemon = True
    deadline.start()
    stopping.set()


def _quit(signal_number: int) -> None:
    logger.warning("Stopping without waiting any longer. Unfinished work goes on at the next start.")
    os._exit(128 + signal_number)


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
