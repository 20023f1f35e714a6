"""The one thread that writes. It runs whole transactions, and commits those that waited as a group."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from loguru import logger

from storage.clock_jumps import ClockWatch
from storage.condition import Condition
from storage.errors import StoreError, first_line
from storage.link import Link
from storage.owners import Superseded
from storage.supervision import keep_running
from storage.topics import Topic
from storage.transaction import Transaction

T = TypeVar("T")
Clock = Callable[[], float]
Report = Callable[[], None]

LARGEST_GROUP = 64
POLL_SECONDS = 0.2  # how soon another process's commit to a SQLite file is noticed
RETRY_SECONDS = 0.5
SWEEP_SECONDS = 30.0  # every topic is woken this often, which makes up for a lost notification


@dataclass(frozen=True, slots=True)
class Write:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]


class Subscription(Generic[T]):
    """A subscriber to a topic. `fetch` joins the commit, and `handle` gets its result on the event loop."""

    def __init__(
        self, fetch: Callable[[Transaction], T], handle: Callable[[T], None], peers: list["Subscription[Any]"]
    ) -> None:
        self.fetch = fetch
        self._handle = handle
        self._peers = peers
        peers.append(self)

    def deliver(self, found: T) -> None:
        if self in self._peers:
            self._handle(found)

    def cancel(self) -> None:
        """Stop calling `handle`, even for a commit that is under way."""
        if self in self._peers:
            self._peers.remove(self)


class Writer(threading.Thread):
    def __init__(self, link: Link, owner: str, clock: Clock) -> None:
        super().__init__(name="store-writer", daemon=True)
        self.writes: queue.SimpleQueue[Write | frozenset[Topic]] = queue.SimpleQueue()  # or others' changes
        self.subscriptions: dict[Topic, list[Subscription[Any]]] = {topic: [] for topic in Topic}
        self.superseded = asyncio.Event()
        self.condition = Condition()
        self._clock_watch = ClockWatch(owner, clock)
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._next_poll = 0.0
        self._swept_at = time.monotonic()

    def stop(self) -> None:
        """Commits what was submitted, then ends."""
        self._stopping.set()
        self.writes.put(frozenset())

    def run(self) -> None:
        self._link.watch(self._wake)
        keep_running("store writer", self._serve, self._stopping)
        self._link.close()

    def _serve(self) -> None:
        while not (self._loop.is_closed() or (self._stopping.is_set() and self.writes.empty())):
            if time.monotonic() >= self._swept_at + SWEEP_SECONDS:
                self._swept_at = time.monotonic()
                self._wake(set(Topic))
            if time.monotonic() >= self._next_poll:
                self._next_poll = time.monotonic() + POLL_SECONDS
                self._link.tend()
            group, woken = self._next_group()
            if group or woken:
                self._loop.call_soon_threadsafe(_deliver, self._commit_patiently(group, woken))

    def damage_behind(self, error: Exception) -> StoreError | None:
        if damage := self._link.explained(error):
            self.condition.note_damage(str(damage))
        return damage

    def _wake(self, topics: Collection[Topic]) -> None:
        if not self._stopping.is_set() and (wanted := [it for it in topics if self.subscriptions[it]]):
            self.writes.put(frozenset(wanted))

    def _next_group(self) -> tuple[list[Write], set[Topic]]:
        try:
            waiting = [self.writes.get(timeout=max(0, self._next_poll - time.monotonic()))]
        except queue.Empty:
            return [], set()
        while len(waiting) < LARGEST_GROUP and not self.writes.empty():
            waiting.append(self.writes.get())
        woken = {topic for it in waiting if isinstance(it, frozenset) for topic in it}
        return [it for it in waiting if isinstance(it, Write)], woken

    def _commit_patiently(self, group: list[Write], woken: set[Topic]) -> list[Report]:
        """Keeps the group through a full disk or a lock, so that its callers are late but lose nothing."""
        link = self._link
        in_doubt: list[Report] | None = None
        while True:
            try:
                if in_doubt is None or not link.has_landed():
                    in_doubt = None
                    link.begin_writing()
                    tx = Transaction(link, self._clock_watch.read())
                    in_doubt = self._run_group(tx, group, woken)
                    tx.commit()
                self.condition.note_commit()
                self._clock_watch.note_commit()
                return in_doubt
            except Exception as error:
                link.rollback()
                if len(group) > 1 and link.explained(error):  # one write that meets damage spoils the commit
                    return [report for write in group for report in self._commit_patiently([write], woken)]
                if not link.may_pass(error) or self._stopping.is_set():
                    return self._give_up(group, error)
                self.condition.note_obstacle(first_line(error))
                self._stopping.wait(RETRY_SECONDS)

    def _give_up(self, group: list[Write], error: Exception) -> list[Report]:
        if isinstance(error, Superseded):
            return [self.superseded.set, *(partial(_reject, write.future, error) for write in group)]
        if not (failure := self.damage_behind(error)):
            logger.opt(exception=error).error("A commit failed")
            failure = StoreError(f"The store cannot be written: {first_line(error)}.")
        return [partial(_reject, write.future, failure) for write in group]

    def _run_group(self, tx: Transaction, group: list[Write], woken: set[Topic]) -> list[Report]:
        self._clock_watch.look(tx)
        reports = [
            self._isolate(tx, write.work, partial(_resolve, write.future), partial(_reject, write.future))
            for write in group
        ]
        for topic, subscriptions in self.subscriptions.items():
            if topic in tx.woken or topic in woken:
                for it in subscriptions.copy():  # the event loop may change the list
                    reports.append(self._isolate(tx, it.fetch, it.deliver, _log_fetch_failure))
        return reports

    def _isolate(
        self,
        tx: Transaction,
        work: Callable[[Transaction], Any],
        succeed: Callable[[Any], None],
        fail: Callable[[Exception], None],
    ) -> Report:
        """Runs one transaction of the group. If it raises, it changes nothing and the others stand."""
        driver = self._link.driver
        driver.execute("SAVEPOINT write")
        try:
            report = partial(succeed, work(tx))
        except Exception as error:
            if self._link.may_pass(error):
                raise
            driver.execute("ROLLBACK TO write")
            report = partial(fail, self.damage_behind(error) or error)
        driver.execute("RELEASE write")
        return report


def _deliver(reports: list[Report]) -> None:
    for report in reports:
        try:
            report()
        except Exception:
            logger.exception("Acting on a commit failed")


def _resolve(future: asyncio.Future[Any], result: object) -> None:
    if not future.cancelled():
        future.set_result(result)


def _reject(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.cancelled():
        future.set_exception(error)


def _log_fetch_failure(error: Exception) -> None:
    logger.opt(exception=error).error("Looking for work in the store failed")
