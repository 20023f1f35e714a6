"""Tells people that the store is out of order. That cannot go through the outbox, which is in the store."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import discord

from bot.channels.discord.reading import NETWORK_FAULTS
from bot.core.background import Background
from storage.errors import StoreError
from storage.store import Store

WAITING = (
    "I cannot save anything just now; an admin can see why in the bot's log. "
    "I will answer once that is mended. If I do not, please ask again."
)


async def gets_stuck(work: asyncio.Future[Any], store: Store) -> bool:
    """Waits until the work is done, or the store has held it up for long. The work goes on."""
    stuck = asyncio.create_task(store.condition.stuck.wait())
    try:
        await asyncio.wait([work, stuck], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stuck.cancel()
    return not work.done()


class Apologies:
    """A place hears one, and no other until a message of its own has been saved."""

    def __init__(self, store: Store, background: Background) -> None:
        self._store = store
        self._background = background
        self._told: set[int] = set()

    async def saving(self, message: discord.Message, work: Coroutine[Any, Any, None]) -> None:
        watch = self._background.start(self._tell_once_stuck(message))
        try:
            await work
        except StoreError:
            self._background.start(self._tell(message))
            raise
        finally:
            watch.cancel()
        self._told.discard(message.channel.id)

    async def _tell_once_stuck(self, message: discord.Message) -> None:
        await self._store.condition.stuck.wait()
        # By itself: cancelling a request that waits out a global rate limit would hang all later ones.
        self._background.start(self._tell(message))

    async def _tell(self, message: discord.Message) -> None:
        if message.channel.id not in self._told:
            self._told.add(message.channel.id)
            with suppress(discord.HTTPException, *NETWORK_FAULTS):
                await message.channel.send(WAITING)
