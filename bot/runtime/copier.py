"""Keeps the JSONL files in step with the store, a moment behind it and out of everybody's way."""

import asyncio
from collections.abc import Awaitable, Callable

from loguru import logger

from bot.core.background import Background
from storage import transcript_files
from storage.store import Store
from storage.topics import Topic

PAUSE_SECONDS = 0.5
PAUSE_AFTER_FAULT = 30


class TranscriptCopier:
    def __init__(self, store: Store, also: Callable[[], Awaitable[None]] | None = None) -> None:
        """`also` is other work that follows the transcripts at the same distance."""
        self._also = also
        self._store = store
        self._background = Background()
        self._changed = asyncio.Event()

    def start(self) -> None:
        self._subscription = self._store.subscribe(
            Topic.TRANSCRIPTS, lambda _: None, lambda _: self._changed.set()
        )
        self._background.keep_running("transcript copier", self._keep_copying)

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()
        await self.copy()

    async def copy(self) -> bool:
        """False if a file could not be written. The store has everything, so it is just tried again later."""
        store, copies, faults = self._store, [], []
        for transcript in await store.read(transcript_files.stale):
            try:
                copies.append(await store.read(transcript_files.write, store.state_dir, transcript))
            except OSError as error:
                faults.append(error)
        if copies:
            await store.write(transcript_files.note_copies, copies)
        if faults:
            logger.warning("A transcript file cannot be written: {}", faults[0])
        return not faults

    async def _keep_copying(self) -> None:
        while await self._changed.wait():
            await asyncio.sleep(PAUSE_SECONDS)
            self._changed.clear()
            if self._also:
                with logger.catch(message="Following the transcripts failed"):
                    await self._also()
            if not await self.copy():
                await asyncio.sleep(PAUSE_AFTER_FAULT)
                self._changed.set()
