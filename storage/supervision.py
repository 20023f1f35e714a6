"""Restarts a background loop that fails, and keeps the list of failing ones for the health check."""

import threading
import time
from collections.abc import Callable
from typing import Self

from loguru import logger

from storage import backoff
from storage.errors import first_line

FIRST_PAUSE, MAX_PAUSE = 0.2, 1.0
RECOVERY_SECONDS = 10.0  # a restarted loop counts as failing until it has run for this long
REPEAT_LOG_SECONDS = 300.0

Faults = tuple[type[BaseException], ...]

_supervisors: set["Supervisor"] = set()


def failing_loops() -> list[str]:
    """Return the names of this process's loops that are down, or were restarted only just now."""
    return sorted({it.name for it in _supervisors.copy() if it.is_failing})


class Supervisor:
    """Records one loop's failures while the block lasts.

    `expected` errors, such as those of a server's restart, are logged in one line and only if they go on.
    """

    def __init__(self, name: str, expected: Faults = ()) -> None:
        self.name = name
        self._expected = expected
        self._pause = 0.0
        self._recovers_at = self._next_log_at = float("-inf")

    def __enter__(self) -> Self:
        _supervisors.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _supervisors.discard(self)

    @property
    def is_failing(self) -> bool:
        return time.monotonic() < self._recovers_at

    def note_failure(self, error: BaseException) -> float:
        """Log the failure, unless it is one of a series, and return the pause before the restart."""
        now, is_repeat = time.monotonic(), self.is_failing
        self._pause = backoff.next_delay(self._pause if is_repeat else 0, FIRST_PAUSE, MAX_PAUSE)
        self._recovers_at = now + self._pause + RECOVERY_SECONDS
        is_expected = isinstance(error, self._expected)
        if not is_repeat:
            self._next_log_at = now + (RECOVERY_SECONDS if is_expected else 0)
        if now >= self._next_log_at:
            self._next_log_at = now + REPEAT_LOG_SECONDS
            log, cause = logger.opt(exception=None if is_expected else error), first_line(error)
            log.error("The {} failed, and is restarted: {}.", self.name, cause or type(error).__name__)
        return self._pause


def keep_running(
    name: str, loop: Callable[[], None], stopping: threading.Event | None = None, expected: Faults = ()
) -> None:
    """Call `loop` on this thread, and again after each failure, until it returns or `stopping` is set."""
    stopping = stopping or threading.Event()
    with Supervisor(name, expected) as supervisor:
        while True:
            try:
                return loop()
            except Exception as error:
                if stopping.is_set():
                    return None
                stopping.wait(supervisor.note_failure(error))
