"""Applies each saved edit of the config's files. A broken one changes nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import islice

from loguru import logger

from bot.config.config import Config
from bot.config.loading import reload_config
from bot.config.sources import Sources
from bot.core.background import Background
from bot.core.errors import ConfigError
from bot.gateway.revoking import Revocation
from bot.runtime.services import Services
from storage.topics import Topic
from storage.transaction import Transaction

QUIET_SECONDS = 0.2  # saving may take several steps, and the file is read only once they have stopped
# Watching the folder instead would report each write to the store, and slow every commit.
LOOK_SECONDS = 0.5


@asynccontextmanager
async def reloading(services: Services, on_applied: Callable[[Config], None]) -> AsyncIterator[None]:
    background = Background()
    background.keep_running("config watcher", Reloader(services, on_applied).watch)
    try:
        yield
    finally:
        await background.close()


class Reloader:
    def __init__(self, services: Services, on_applied: Callable[[Config], None]) -> None:
        self._services = services
        self._on_applied = on_applied
        self._at_start = services.config
        self._tried = services.config.sources  # by the last attempt, good or not

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if self._tried.have_changed():
                await self._until_quiet()
                await self.reload()

    async def reload(self) -> None:
        services, sources, before = self._services, Sources(), self._services.config.sources.now()
        try:
            loaded = await asyncio.to_thread(reload_config, services.config, sources)
        except (ConfigError, OSError) as error:
            sources.stamps = before | sources.stamps  # it may have failed before it came to some files
            services.broken_edit = services.config.redact(str(error))
            logger.error("The config was not reloaded, and the last good one stays. {}", services.broken_edit)
        else:
            if not sources.have_changed():  # or it was read in the middle of the next save
                await self._apply(loaded.succeeding(services.config))
        self._tried = sources

    async def _apply(self, config: Config) -> None:
        services, old = self._services, self._services.config
        # Queued before the switch, so that no write for a removed agent's run meets the new config.
        revoked = services.store.write(Revocation(services, old, config).carry_out)
        services.config, services.broken_edit = config, ""
        services.awaits_restart = list(_needing_restart(self._at_start, config))
        services.models.reconfigure(config)
        services.mcp.reconfigure(config)
        self._on_applied(config)
        for note in await revoked:
            logger.warning(note)
        await services.store.write(Transaction.wake, Topic.PLACES, Topic.QUEUE)
        for warning in config.warnings:
            if warning not in old.warnings:
                logger.warning(warning)
        if services.awaits_restart:
            logger.warning("Restart the bot to apply {}.", ", ".join(services.awaits_restart))
        logger.info("Reloaded {}.", config.path)

    async def _until_quiet(self) -> None:
        before = None
        while before != (before := self._tried.now()):  # noqa: ASYNC110 (it is the pause that is awaited)
            await asyncio.sleep(QUIET_SECONDS)


def _needing_restart(started: Config, now: Config) -> Iterator[str]:
    """An account that is switched off or removed hears nobody at once, but stays online."""
    if now.gateway.port != started.gateway.port:
        yield "gateway.port"
    if bool(now.commands.native) != bool(started.commands.native):
        yield "commands.native"
    if now.plugins != started.plugins:
        yield "plugins"
    if now.store != started.store:
        yield "storage"
    if now.default_account != started.default_account:
        yield "channels.discord.defaultAccount"
    for name in {**started.accounts, **now.accounts}:
        before, after = started.account(name), now.account(name)
        if name not in started.accounts or name not in now.accounts:
            yield f"channels.discord.accounts.{name}"
        else:
            changed = (
                it for it in ("enabled", "token", "proxy") if getattr(before, it) != getattr(after, it)
            )
            yield from (now.key_of(name, setting) for setting in islice(changed, 1))
