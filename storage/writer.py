"""The one thread that writes. It runs whole transactions, and commits those that waited as a group."""

import asyncio
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from loguru import logger
from sqlalchemy import Connection

from storage.database import explained, may_pass
from storage.errors import StoreError
from storage.transaction import Topic, Transaction

Clock = Callable[[], float]
Report = Callable[[], None]

LARGEST_GROUP = 64
POLL_SECONDS = 0.2  # how soon another process's commit is noticed
RETRY_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Job:
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]


@dataclass(frozen=True, slots=True)
class Follower:
    """`fetch` joins the commit that woke it, and `act` gets its result on the event loop."""

    fetch: Callable[[Transaction], Any]
    act: Callable[[Any], None]


class Writer(threading.Thread):
    def __init__(self, connection: Connection, clock: Clock) -> None:
        super().__init__(name="store-writer", daemon=True)
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.followers: dict[Topic, Follower] = {}
        self._connection = connection
        self._driver = cast("sqlite3.Connection", connection.connection.driver_connection)
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._data_version = 0
        self._next_poll = 0.0

    def stop(self) -> None:
        """Commits what was submitted, then ends."""
        self._stopping.set()
        self.jobs.put(None)

    def run(self) -> None:
        while not (self._stopping.is_set() and self.jobs.empty()):
            group, woken = self._next_group(), self._woken_from_outside()
            if group or woken:
                self._loop.call_soon_threadsafe(_deliver, self._commit_patiently(group, woken))
        self._connection.close()

    def _next_group(self) -> list[Job]:
        try:
            group = [self.jobs.get(timeout=max(0, self._next_poll - time.monotonic()))]
        except queue.Empty:
            return []
        while len(group) < LARGEST_GROUP and not self.jobs.empty():
            group.append(self.jobs.get())
        return [job for job in group if job]

    def _woken_from_outside(self) -> set[Topic]:
        if time.monotonic() < self._next_poll:
            return set()
        self._next_poll = time.monotonic() + POLL_SECONDS
        seen = self._data_version
        try:
            (self._data_version,) = self._driver.execute("PRAGMA data_version").fetchone()
        except sqlite3.Error:
            return set()  # the next write meets the same fault, and reports it
        return set() if seen == self._data_version else set(Topic)

    def _commit_patiently(self, group: list[Job], woken: set[Topic]) -> list[Report]:
        """Keeps the group through a full disk or a lock, so that its callers are late but lose nothing."""
        warned = False
        while True:
            try:
                return self._commit(group, woken)
            except Exception as error:
                self._driver.rollback()
                if not may_pass(error) or self._stopping.is_set():
                    logger.opt(exception=error).error("A commit failed")
                    failure = explained(error) or StoreError(f"The store cannot be written: {error}.")
                    return [partial(_reject, job.future, failure) for job in group]
                if not warned:
                    logger.error("The store cannot be written: {}. Work waits until it can.", error)
                warned = True
                self._stopping.wait(RETRY_SECONDS)

    def _commit(self, group: list[Job], woken: set[Topic]) -> list[Report]:
        self._driver.execute("BEGIN IMMEDIATE")
        tx = Transaction(self._connection, self._clock())
        tx.wake(*woken)
        reports = [
            self._isolate(tx, job.work, partial(_resolve, job.future), partial(_reject, job.future))
            for job in group
        ]
        for topic in Topic:
            if topic in tx.woken and (follower := self.followers.get(topic)):
                reports.append(self._isolate(tx, follower.fetch, follower.act, _log_fetch_failure))
        self._driver.execute("COMMIT")
        return reports

    def _isolate(
        self,
        tx: Transaction,
        work: Callable[[Transaction], Any],
        succeed: Callable[[Any], None],
        fail: Callable[[Exception], None],
    ) -> Report:
        """Runs one transaction of the group. If it raises, it changes nothing and the others stand."""
        self._driver.execute("SAVEPOINT job")
        try:
            report = partial(succeed, work(tx))
        except Exception as error:
            if may_pass(error):
                raise
            self._driver.execute("ROLLBACK TO job")
            report = partial(fail, explained(error) or error)
        self._driver.execute("RELEASE job")
        return report


def _deliver(reports: list[Report]) -> None:
    for report in reports:
        with logger.catch(message="Acting on a commit failed"):
            report()


def _resolve(future: asyncio.Future[Any], result: object) -> None:
    if not future.cancelled():
        future.set_result(result)


def _reject(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.cancelled():
        future.set_exception(error)


def _log_fetch_failure(error: Exception) -> None:
    logger.opt(exception=error).error("Looking for work in the store failed")
