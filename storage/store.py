"""The store, as the event loop sees it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Concatenate, ParamSpec, Self, TypeVar

from storage import events
from storage.database import connect
from storage.errors import StoreError, Unreachable, first_line
from storage.link import Link
from storage.location import Location
from storage.tables import Event
from storage.topics import Topic
from storage.transaction import Transaction
from storage.writer import RETRY_SECONDS, Clock, Subscription, Write, Writer

P = ParamSpec("P")
T = TypeVar("T")


class Store:
    def __init__(self, location: Location, owner: str, clock: Clock = time.time) -> None:
        """Holds the lock in `owner`'s name until it is closed."""
        self.location = location
        self.state_dir = location.state_dir
        self.clock = clock
        with ExitStack() as on_failure:
            link = on_failure.enter_context(closing(connect(location)))
            link.own(owner)
            on_failure.pop_all()
        self._link = link
        self._writer = Writer(link, owner, clock)
        self.condition = self._writer.condition
        self.superseded = self._writer.superseded  # set once another process has taken the owner's place
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="store-reader")
        self._reading: Link | None = None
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
        self._writer.writes.put(Write(lambda tx: work(tx, *args, **kwargs), future))
        return future

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs `work` on a snapshot, without waiting for the writer."""
        return await asyncio.wrap_future(
            self._reader.submit(self._read, lambda tx: work(tx, *args, **kwargs))
        )

    async def make_sure_to_own(self) -> None:
        """Comes before an act that no fence can stop. After a freeze, it waits for the server's word."""
        while not self._link.is_sure_to_own():
            await self.write(lambda _: None)

    def subscribe(
        self, topic: Topic, fetch: Callable[[Transaction], T], handle: Callable[[T], None]
    ) -> Subscription[T]:
        """Call `handle` with what `fetch` finds: once now, and after each commit that notifies `topic`.

        A topic takes any number of subscribers. Each may also be called when nothing has changed.
        """
        subscription = Subscription(fetch, handle, self._writer.subscriptions[topic])
        self.write(Transaction.wake, topic)
        return subscription

    def subscribe_to_events(
        self, cursor: int, handle: Callable[[Event], None]
    ) -> Subscription[Sequence[Event]]:
        """Call `handle` once for each committed event whose id is above `cursor`, in order.

        That includes the events of other processes. `events.last_id` gives the cursor for only new ones.
        """

        def handle_batch(batch: Sequence[Event]) -> None:
            nonlocal cursor
            if len(batch) == events.BATCH_SIZE and not self._closed:
                self.write(Transaction.wake, Topic.EVENTS)
            for event in batch:
                if event.id > cursor:  # the writer may have fetched again before the last batch was handled
                    cursor = event.id
                    handle(event)

        return self.subscribe(Topic.EVENTS, lambda tx: events.after(tx, cursor), handle_batch)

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
        """Waits for a server that is restarting, as a write does."""
        while True:
            try:
                return self._read_once(work)
            except Unreachable:
                if self._closed:
                    raise
                time.sleep(RETRY_SECONDS)

    def _read_once(self, work: Callable[[Transaction], T]) -> T:
        link = self._reading = self._reading or connect(self.location)
        try:
            link.begin_reading()
            return work(Transaction(link, self.clock()))
        except Exception as error:
            if self.location.url and link.may_pass(error):
                raise Unreachable(f"The store cannot be read: {first_line(error)}.") from None
            if damage := self._writer.damage_behind(error):
                raise damage from None
            raise
        finally:
            link.rollback()
