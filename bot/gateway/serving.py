"""The gateway as a process: its log, its signals and its resources."""

import asyncio
import gc
import os
import resource
import signal
import threading

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.gateway.logs import start_logging
from bot.gateway.reloading import reloading
from bot.gateway.wiring import open_gateway
from bot.host import sandbox
from bot.runtime.services import Services
from bot.tools.shell import rules

STOP_SECONDS = 9.0
MOST_OPEN_FILES = 10_240  # each model stream is one, and macOS refuses more


async def serve(config: Config) -> None:
    """Runs until SIGINT or SIGTERM."""
    _log_as_set_in(config)
    for warning in config.warnings:
        logger.warning(warning)
    _raise_open_file_limit()
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _stop, stopping, number)
    async with open_gateway(config, on_fatal=stopping.set) as services:
        await services.models.warm_up()
        gc.freeze()  # the SDK stays for good, so the collector need never walk it
        async with reloading(services, _log_as_set_in):
            (aside := Background()).start(_say_how_commands_run(services))
            await stopping.wait()
            await aside.close()


async def _say_how_commands_run(services: Services) -> None:
    config, why_no_sandbox = services.config, await sandbox.why_unusable(services.holdings)
    logger.info("Commands: {}.", rules.summary(config, config.default_agent, "", why_no_sandbox))


def _log_as_set_in(config: Config) -> None:
    start_logging(config.logging.level, config.redact)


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
