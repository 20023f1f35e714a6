"""Hears what other processes announce with their commits."""

import threading
from collections.abc import Callable

import psycopg
from psycopg import sql

from storage.postgres.connecting import connect
from storage.supervision import keep_running

STOP_CHECK_SECONDS = 0.2


class Listener(threading.Thread):
    """`hear` is called on this thread, and with None whenever something may have been missed."""

    def __init__(self, url: str, channel: str, hear: Callable[[str | None], None]) -> None:
        super().__init__(name=f"listener-{channel}", daemon=True)
        self._url = url
        self._channel = channel
        self._hear = hear
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        keep_running(f"listener for {self._channel}", self._listen, self._stopping, expected=(psycopg.Error,))

    def _listen(self) -> None:
        with connect(self._url) as connection:
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(self._channel)))
            self._hear(None)
            while not self._stopping.is_set():
                for notice in connection.notifies(timeout=STOP_CHECK_SECONDS):
                    if not self._stopping.is_set():
                        self._hear(notice.payload)
