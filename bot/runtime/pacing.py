"""Writes that can wait, such as progress. They share a channel's rate limit with replies, and give way."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from loguru import logger

from bot.core.background import Background

Write = Callable[[], Awaitable[bool]]  # says whether it did write

# Discord takes about five writes to a channel in five seconds, and 50 requests a second in all.
PLACE_PAUSE = 1.25
OVERALL_PAUSE = 0.05


class Pacer:
    def __init__(self) -> None:
        self._background = Background()
        self._waiting: dict[str, dict[str, Write]] = {}
        self._under_way: dict[str, asyncio.Event] = {}
        self._holds: Counter[str] = Counter()
        self._overall = asyncio.Lock()

    def submit(self, place: str, subject: str, write: Write) -> None:
        """Of the writes that wait for one subject, only the newest is made."""
        if place not in self._waiting:
            self._waiting[place] = {}
            self._background.start(self._serve(place))
        self._waiting[place][subject] = write

    async def finish(self, subject: str) -> None:
        """Returns once the write for the subject that is under way, if any, has landed."""
        if done := self._under_way.get(subject):
            await done.wait()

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
            if place in self._holds:
                await asyncio.sleep(OVERALL_PAUSE)
                continue
            async with self._overall:
                await asyncio.sleep(OVERALL_PAUSE)
            if waiting and place not in self._holds:
                subject = next(iter(waiting))
                if await self._write(subject, waiting.pop(subject)):
                    await asyncio.sleep(PLACE_PAUSE)
        del self._waiting[place]

    async def _write(self, subject: str, write: Write) -> bool:
        done = self._under_way[subject] = asyncio.Event()
        try:
            return await write()
        except Exception as error:
            logger.debug("Progress could not be shown: {!r}", error)
            return True
        finally:
            del self._under_way[subject]
            done.set()
