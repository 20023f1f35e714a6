"""Runs file work on a thread, where a kill or a time limit can still end it."""

import asyncio
import errno
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from bot.core.errors import UserError
from bot.core.markdown import shorten

T = TypeVar("T")

MOST_SECONDS = 10

_REASONS = {errno.ENOENT: "No such file. Find it with glob", errno.ELOOP: "It is a link"}


class OutOfTime(UserError):
    pass


class Effort:
    def __init__(self, abandoned: threading.Event) -> None:
        self._abandoned = abandoned
        self._deadline = time.monotonic() + MOST_SECONDS

    def check(self) -> None:
        if self._abandoned.is_set() or time.monotonic() >= self._deadline:
            raise OutOfTime(f"Stopped after {MOST_SECONDS} s. Ask for less.")


async def off_loop(threads: Executor, path: str, work: Callable[[Effort], T]) -> T:
    """Returns or raises only once the work has ended. If it is cancelled, work that is queued never begins.

    Work that changes something calls `check` just before, so that a cancelled call changes nothing later.
    """
    abandoned = threading.Event()
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, lambda: work(Effort(abandoned)))
    except OSError as error:
        raise UserError(f"{shorten(path, 200)}: {_REASONS.get(error.errno or 0, error.strerror)}.") from None
    finally:
        abandoned.set()
