"""Giving up on a stream that has gone quiet."""

import asyncio
import time
from typing import Self


class SilenceLimit:
    """Expires `timeout` once nothing was heard for `seconds`. Hearing something sets no timer."""

    def __init__(self, seconds: float, timeout: asyncio.Timeout) -> None:
        self._seconds = seconds
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()

    def __enter__(self) -> Self:
        self.heard()
        self._timer = self._loop.call_later(self._seconds, self._check)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def heard(self) -> None:
        self._last_heard = time.monotonic()

    def shorten(self, seconds: float) -> None:
        if seconds < self._seconds:
            self._seconds = seconds
            self._timer.cancel()
            self._timer = self._loop.call_later(seconds, self._check)

    def _check(self) -> None:
        left = self._last_heard + self._seconds - time.monotonic()
        if left > 0:
            self._timer = self._loop.call_later(left, self._check)
        else:
            self._seconds = 0  # nothing may set another timer now
            self._timeout.reschedule(self._loop.time())
