"""An owner for asyncio tasks, so that none is forgotten and no failure goes unseen."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from loguru import logger

from storage.supervision import Supervisor

T = TypeVar("T")


class Background:
    """Unlike in a task group, one task's failure leaves the others running."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` without the caller's log fields, since it may outlive the run that they name."""
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def keep_running(self, name: str, loop: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Run an endless loop until `close`. However else it ends, it is reported and restarted."""
        self.start(_supervise(name, loop))

    async def close(self, grace_seconds: float = 0) -> None:
        """Lets the tasks, and any that they lead to, finish for a while; then cancels the rest."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace_seconds
        while self._tasks and loop.time() < deadline:
            await asyncio.wait(self._tasks, timeout=deadline - loop.time())
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.opt(exception=error).error("A background task failed")


async def _supervise(name: str, loop: Callable[[], Coroutine[Any, Any, object]]) -> None:
    with Supervisor(name) as supervisor:
        while True:
            try:
                await loop()
                raise RuntimeError("it returned")
            except (Exception, asyncio.CancelledError) as error:
                if is_being_cancelled():
                    raise
                await asyncio.sleep(supervisor.note_failure(error))


def is_being_cancelled() -> bool:
    """If not, a `CancelledError` comes from code that has let one of its own out."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def first_of(*rivals: Coroutine[Any, Any, T]) -> T:
    """Returns or raises as the first to end does, once the others have been cancelled."""
    tasks = [asyncio.create_task(rival) for rival in rivals]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return ended.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
