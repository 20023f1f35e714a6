"""Tells the store which of a server's channels everyone there can view."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

import discord
from loguru import logger

from bot.core.background import first_of
from bot.runtime.places import give_up_on_guilds
from storage import places
from storage.store import Store


def is_public(channel: discord.abc.GuildChannel) -> bool:
    """Whether every member can read it, history included.

    A category counts only through the overwrites that Discord copies from it to its synced channels.
    """
    everyone = channel.permissions_for(channel.guild.default_role)
    denials = (False in (it.view_channel, it.read_message_history) for it in channel.overwrites.values())
    return everyone.view_channel and everyone.read_message_history and not any(denials)


class Viewers:
    """Keeps the store in step with one account's view of its servers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ready = asyncio.Event()
        self._reported: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def forget(self) -> None:
        """Call it when a new connection begins: changes before that were not announced."""
        for reported in (self._ready, *self._reported.values()):
            reported.clear()

    def report(self, guild: discord.Guild) -> None:
        """Takes effect before any transaction that is queued after this call."""
        if not guild.unavailable:
            public = [str(channel.id) for channel in guild.channels if is_public(channel)]
            if not (public or self._reported[guild.id].is_set()):
                logger.warning(
                    "@everyone can view no channel of the server {}. So each channel there has a folder of "
                    "its own, and none can write a shared one. See docs/files.md.",
                    guild.id,
                )
            self._store.write(places.note_public_channels, str(guild.id), public)
            self._reported[guild.id].set()

    def report_if_new(self, guild: discord.Guild) -> None:
        """discord.py can hand over a server's first message before it announces the server."""
        if not self._reported[guild.id].is_set():
            self.report(guild)

    def report_all_arrived(self, sender: str, guilds: Iterable[discord.Guild]) -> None:
        self._store.write(give_up_on_guilds, sender, {str(guild.id) for guild in guilds})
        self._ready.set()

    async def wait_for(self, guild: str) -> None:
        """Returns once `config.places` has what this connection can say of the server."""
        if not (reported := self._reported[int(guild)]).is_set():
            await first_of(reported.wait(), self._ready.wait())
        await self._store.write(lambda _: None)  # behind the report
