"""Keeps what a run is about to change. Tools and coding agents act inside `watching`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.core.holdings import Holdings
from bot.undo import snapshots
from bot.undo.snapshots import Watch
from storage import folder_changes
from storage.errors import StoreError
from storage.store import Store
from storage.tables import Run

THREADS = ThreadPoolExecutor(4, "snapshot")


class _Request(NamedTuple):
    watch: Watch
    is_closing: bool
    done: asyncio.Event

    def answer(self) -> None:
        if self.is_closing:
            self.watch.release()
        self.done.set()


class Tracker:
    """Opens and closes watches. All that wait for one folder share one scan and one commit."""

    def __init__(self) -> None:
        self._waiting: dict[Path, list[_Request]] = {}
        self._incomplete: set[str] = set()  # runs that went on without a snapshot
        self._background = Background()

    def submit(
        self, config: Config, store: Store, folder: Path, watch: Watch, *, is_closing: bool
    ) -> asyncio.Event:
        if folder not in self._waiting:
            self._waiting[folder] = []
            self._background.start(self._serve(config, store, folder))
        self._waiting[folder].append(request := _Request(watch, is_closing, asyncio.Event()))
        return request.done

    def keep_open(self, watch: AsyncExitStack, until: Callable[[], Awaitable[object]]) -> None:
        """Takes over a watch that outlasts its tool call."""

        async def wait() -> None:
            async with watch:
                await until()

        self._background.start(wait())

    async def close(self) -> None:
        await self._background.close(grace_seconds=2)

    async def _serve(self, config: Config, store: Store, folder: Path) -> None:
        waiting = self._waiting[folder]
        try:
            while batch := waiting.copy():
                await self._take(config, store, folder, batch)
                for request in batch:
                    request.answer()
                    await asyncio.sleep(0)  # or a hundred commands would start in one pass of the loop
                del waiting[: len(batch)]
        finally:
            for request in self._waiting.pop(folder):
                request.answer()

    async def _take(self, config: Config, store: Store, folder: Path, batch: Sequence[_Request]) -> None:
        try:
            work = partial(_checkpoint, config, folder, batch, store.clock())
            counts = await asyncio.get_running_loop().run_in_executor(THREADS, work)
            known = counts.keys() - self._incomplete
            await asyncio.gather(
                *(store.write(folder_changes.set_count, it, str(folder), counts[it]) for it in known)
            )
        except Exception as error:
            # The run goes on, since on a full disk it may be the one that makes room.
            is_bug = not isinstance(error, OSError | StoreError)
            logger.opt(exception=is_bug).warning("No snapshot of {} was taken: {}", folder, error)
            self._incomplete.update(it.watch.run_id for it in batch)


@asynccontextmanager
async def watching(
    config: Config,
    store: Store,
    holdings: Holdings,
    run: Run,
    writable: Sequence[Path],
    file: Path | None = None,
) -> AsyncIterator[None]:
    """Records what changes meanwhile as the run's: that file, or else anything in the writable folders."""
    if file:
        folder = max(filter(file.is_relative_to, writable), key=lambda it: len(it.parts))
        inner = file.relative_to(folder)
        steps = [str(it) for it in (inner, *inner.parents[:-1])]
        watches = {folder: Watch(run.id, run.root_key, steps)}
    else:
        # A worktree's HEAD and index are made and removed with it.
        roots = (it for it in writable if not it.match(".git/worktrees/*"))
        watches = {folder: Watch(run.id, run.root_key) for folder in roots}
    tracker = holdings.shared(Tracker)

    async def submit(*, is_closing: bool) -> None:
        for done in [tracker.submit(config, store, *it, is_closing=is_closing) for it in watches.items()]:
            await done.wait()

    author = {"asker": run.asker, "session_key": run.session_key, "root_key": run.root_key}
    try:
        for folder in watches:
            await store.write(folder_changes.begin, run.id, str(folder), undoes=None, **author)
        await submit(is_closing=False)
        yield
    finally:
        await submit(is_closing=True)


def _checkpoint(config: Config, folder: Path, batch: Sequence[_Request], now: float) -> dict[str, int]:
    """Returns how many files each run has changed, for those that have no watch left."""
    opening, closing = ([it.watch for it in batch if it.is_closing == kind] for kind in (False, True))
    with snapshots.locked(config, folder) as store:
        store.checkpoint(now, opening, closing)
        ended = {it.run_id for it in closing} - {it.run_id for it in store.watches()}
        return {run_id: store.count(run_id) for run_id in ended}
