"""A second gateway on the same PostgreSQL database waits until the first has gone."""

import time
from contextlib import suppress

from loguru import logger

from storage.database import snapshots
from storage.errors import StoreError
from storage.location import Location
from storage.owners import GATEWAY

PAUSE_SECONDS = 0.25


def stand_by(store: Location) -> None:
    logger.info("Another gateway is running on this database. Standing by.")
    while True:
        with suppress(StoreError):  # the server may be restarting
            if not all(tx.link.is_alive(GATEWAY) for tx in snapshots(store, PAUSE_SECONDS)):
                return
        time.sleep(PAUSE_SECONDS)
