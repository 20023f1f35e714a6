"""A second gateway on the same PostgreSQL database waits until the first has gone."""

import asyncio
import threading
import time
from contextlib import suppress

from loguru import logger

from storage.database import snapshots
from storage.errors import StoreError, first_line
from storage.location import Location
from storage.owners import GATEWAY

PAUSE_SECONDS = 0.25


async def stand_by(store: Location) -> None:
    logger.info("Another gateway is running on this database. Standing by.")
    stopping = threading.Event()
    try:
        await asyncio.to_thread(_wait_for_turn, store, stopping)
    finally:
        stopping.set()


def _wait_for_turn(store: Location, stopping: threading.Event) -> None:
    try:
        _watch(store, stopping, grace_seconds=0)
        return
    except StoreError as error:
        logger.warning("{}. Still standing by.", first_line(error))
    while not stopping.wait(PAUSE_SECONDS):
        with suppress(StoreError):
            # A restart of the server frees the lock of a healthy gateway too, which will be back for it.
            _watch(store, stopping, grace_seconds=store.lease_seconds)
            return


def _watch(store: Location, stopping: threading.Event, grace_seconds: float) -> None:
    earliest = time.monotonic() + grace_seconds
    with snapshots(store, PAUSE_SECONDS) as reads:
        for tx in reads:
            if stopping.is_set() or (time.monotonic() >= earliest and not tx.link.is_alive(GATEWAY)):
                return
