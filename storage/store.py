"""The store, as the event loop sees it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import Connection

from storage.database import FILE_NAME, connect, open_database
from storage.errors import StoreError
from storage.transaction import Topic, Transaction
from storage.writer import Clock, Follower, Job, Writer

P = ParamSpec("P")
T = TypeVar("T")


class Store:
    def __init__(self, state_dir: Path, clock: Clock = time.time) -> None:
        self.state_dir = state_dir
        self.clock = clock
        self._path = state_dir / FILE_NAME
        self._writer = Writer(open_database(self._path), clock)
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="store-reader")
        self._reading: Connection | None = None
        self._closed = False
        self._writer.start()

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Runs `work` as one transaction, and gives its result once that is on disk.

        Transactions run in the order of these calls, whether or not the caller stays to wait.
        One may be run again after a fault of the disk, so it changes nothing but the store.
        """
        if self._closed:
            raise StoreError("The bot is shutting down.")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._writer.jobs.put(Job(lambda tx: work(tx, *args, **kwargs), future))
        return future

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs `work` on a snapshot, without waiting for the writer."""
        return await asyncio.wrap_future(
            self._reader.submit(self._read, lambda tx: work(tx, *args, **kwargs))
        )

    def follow(self, topic: Topic, fetch: Callable[[Transaction], T], act: Callable[[T], None]) -> None:
        """After each commit that wakes `topic`, and once now, calls `act` with what `fetch` found."""
        self._writer.followers[topic] = Follower(fetch, act)
        self.write(Transaction.wake, topic)

    def unfollow(self, topic: Topic) -> None:
        self._writer.followers.pop(topic, None)

    async def close(self) -> None:
        self._closed = True
        self._writer.stop()
        await asyncio.to_thread(self._reader.shutdown)
        if self._reading:
            self._reading.close()
        await asyncio.to_thread(self._writer.join)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _read(self, work: Callable[[Transaction], T]) -> T:
        if not self._reading:
            self._reading = connect(self._path)
            self._reading.exec_driver_sql("PRAGMA query_only = ON")
        self._reading.exec_driver_sql("BEGIN")
        try:
            return work(Transaction(self._reading, self.clock()))
        finally:
            self._reading.exec_driver_sql("ROLLBACK")
