"""An orderly stop: model calls and tool calls in flight finish, and no others begin."""

import asyncio

from loguru import logger

from bot.core.amounts import counted


class Stopping(Exception):
    """The process is stopping, so the run goes back into its queue instead of making its next call."""


class Shutdown:
    """Knows whether this process is stopping, and which attempts it has to wait for."""

    def __init__(self) -> None:
        self.has_begun = False
        self._attempts: set[asyncio.Task[None]] = set()

    def track(self, attempt: asyncio.Task[None]) -> None:
        self._attempts.add(attempt)
        attempt.add_done_callback(self._attempts.discard)

    def raise_if_begun(self) -> None:
        if self.has_begun:
            raise Stopping

    async def drain(self, seconds: float) -> None:
        """Begins the stop. Returns once each attempt has stored the calls it had begun, or the time is up."""
        self.has_begun = True
        if self._attempts:
            logger.info(
                "Stopping: waiting up to {:g} s for the calls of {}. A second signal stops at once.",
                seconds,
                counted(len(self._attempts), "run"),
            )
            await asyncio.wait(self._attempts, timeout=seconds)
