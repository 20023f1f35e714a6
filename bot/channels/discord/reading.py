"""Asking Discord for what the gateway did not bring."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import aiohttp
import discord
from loguru import logger

from storage import backoff

T = TypeVar("T")
Place = discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread
Parent = discord.TextChannel | discord.ForumChannel

NETWORK_FAULTS = (discord.HTTPException, aiohttp.ClientError, OSError)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60
REQUEST_SECONDS = 0.05  # 20 a second, which leaves most of Discord's 50 to the answers
TURNS_OF_AN_ANSWER = 2  # it also asks for the talk before it, shows typing, and is posted


def places_in(guild: discord.Guild) -> list[Place]:
    return [place for place in (*guild.channels, *guild.threads) if isinstance(place, Place)]


async def uncut(request: Awaitable[T]) -> T:
    """Lets the request run on if its caller is cancelled, and then ignores how it ends.

    Cancelled while it waits out a global rate limit, discord.py would block all later calls.
    """
    running = asyncio.ensure_future(request)
    running.add_done_callback(lambda _: running.cancelled() or running.exception())
    await asyncio.wait([running])
    return running.result()


class Reader:
    def __init__(self) -> None:
        self._next_turn = 0.0
        self._queue, self._outer_queue = asyncio.Lock(), asyncio.Lock()

    async def insist(self, request: Callable[[], Awaitable[T]]) -> T:
        """Waits out any fault that may pass. Raises only if the thing is gone, or closed to the bot."""
        pauses = backoff.delays(FIRST_PAUSE, LONGEST_PAUSE)
        while True:
            try:
                return await uncut(request())
            except (discord.NotFound, discord.Forbidden):
                raise
            except NETWORK_FAULTS as error:
                pause = next(pauses)
                logger.warning("Reading from Discord failed ({}); trying again in {} s.", error, pause)
            await asyncio.sleep(pause)

    async def paced(self, request: Callable[[], Awaitable[T]]) -> T:
        """The same for one of many requests."""
        await self._wait_for_turn()
        return await self.insist(request)

    async def unhurried(self, request: Callable[[], Awaitable[T]]) -> T:
        """Such requests join the queue one at a time, so that hundreds of them hold up no other."""
        async with self._outer_queue:
            await self._wait_for_turn()
        return await self.insist(request)

    def leave_room_for_answer(self) -> None:
        self._next_turn = max(self._next_turn, time.monotonic()) + TURNS_OF_AN_ANSWER * REQUEST_SECONDS

    async def _wait_for_turn(self) -> None:
        async with self._queue:
            while (early := self._next_turn - time.monotonic()) > 0:  # noqa: ASYNC110, as it can be put off
                await asyncio.sleep(early)
            self._next_turn = time.monotonic() + REQUEST_SECONDS

    async def add_roles(self, guild: discord.Guild, messages: Iterable[discord.Message]) -> None:
        """Messages from the history come without their authors' roles."""
        members: dict[int, discord.Member | None] = {}
        for message in messages:
            if isinstance(author := message.author, discord.Member) or message.webhook_id:
                continue
            if author.id not in members:
                members[author.id] = None
                with suppress(discord.NotFound, discord.Forbidden):
                    members[author.id] = await self.paced(partial(guild.fetch_member, author.id))
            message.author = members[author.id] or author


async def page_before(
    place: discord.abc.Messageable, before: discord.abc.Snowflake | None, limit: int
) -> list[discord.Message]:
    """Newest first."""
    return [message async for message in place.history(limit=limit, before=before)]


async def archived_before(parent: Parent, last: discord.Thread | None, limit: int) -> list[discord.Thread]:
    """The public ones, the last to be archived first."""
    before = last.archive_timestamp if last else None
    return [thread async for thread in parent.archived_threads(limit=limit, before=before)]


def describe_fault(error: BaseException) -> str:
    """Return one of `NETWORK_FAULTS` as a short line. aiohttp's own text would quote a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {error.message}"
    return " ".join(str(error).split())[:200] or "no answer in time"
