"""Writes that can wait, such as progress. They share a channel's rate limit with replies, and give way."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from operator import itemgetter

from loguru import logger

from bot.core.background import Background

Write = Callable[[], Awaitable[bool]]  # says whether it did write

# Discord takes about five writes to a channel in five seconds, and 50 requests a second in all.
PLACE_PAUSE = 1.25
OVERALL_PAUSE = 0.07  # for each rank
SLOW_WRITE_SECONDS = 6  # after that, a write holds up only its own subject


class Rank(IntEnum):
    """Of the writes that wait in a place, the lowest goes first."""

    DRAFT = auto()
    CARD = auto()


class Pacer:
    def __init__(self) -> None:
        self._background = Background()
        self._waiting: dict[str, dict[tuple[Rank, str], Write]] = {}
        self._under_way: dict[tuple[str, str], asyncio.Task[bool]] = {}  # by place and subject
        self._holds: Counter[str] = Counter()
        # One each, so that no draft queues behind the cards of a hundred other channels.
        self._turnstiles = {rank: asyncio.Lock() for rank in Rank}

    def submit(self, place: str, rank: Rank, subject: str, write: Write) -> None:
        """Of the writes that wait for one subject, only the newest is made."""
        if place not in self._waiting:
            self._waiting[place] = {}
            self._background.start(self._serve(place))
        self._waiting[place][rank, subject] = write

    async def finish(self, place: str, subject: str) -> None:
        """Returns once the write for the subject that is under way, if any, has landed."""
        if write := self._under_way.get((place, subject)):
            await asyncio.wait([write])

    @contextmanager
    def priority(self, place: str) -> Iterator[None]:
        """Holds the place's waiting writes back during the block, and for a pause after it."""
        self._holds[place] += 1
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(PLACE_PAUSE, self._release, place)

    async def close(self) -> None:
        await self._background.close()

    def _release(self, place: str) -> None:
        self._holds[place] -= 1
        if not self._holds[place]:
            del self._holds[place]

    async def _serve(self, place: str) -> None:
        waiting = self._waiting[place]
        while waiting:
            if not (first := self._next(place)):
                await asyncio.sleep(OVERALL_PAUSE)
                continue
            async with self._turnstiles[first[0]]:
                await asyncio.sleep(OVERALL_PAUSE)
            if first := self._next(place):
                write = self._background.start(self._write(place, first[1], waiting.pop(first)))
                self._under_way[place, first[1]] = write
                done, _ = await asyncio.wait([write], timeout=SLOW_WRITE_SECONDS)
                if done and write.result():
                    await asyncio.sleep(PLACE_PAUSE)
        del self._waiting[place]

    def _next(self, place: str) -> tuple[Rank, str] | None:
        """Returns the rank and subject of the write that may go now, if any may."""
        if place in self._holds:
            return None
        free = (it for it in self._waiting[place] if (place, it[1]) not in self._under_way)
        return min(free, key=itemgetter(0), default=None)

    async def _write(self, place: str, subject: str, write: Write) -> bool:
        try:
            return await write()
        except Exception as error:
            logger.debug("Progress could not be shown: {!r}", error)
            return True
        finally:
            del self._under_way[place, subject]
