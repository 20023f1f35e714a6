"""Waiting for something to become true, and explaining it when it never does."""

import asyncio

PATIENCE = 20.0
POLL_SECONDS = 0.02


class NeverHappened(AssertionError):
    """A wait ran out. The message says what did happen."""


class Changes:
    """Wakes waiters whenever the state of one fake server changes."""

    def __init__(self, report):
        self.report = report
        self._changed = asyncio.Event()

    def notify(self):
        self._changed.set()
        self._changed.clear()

    async def until(self, probe, what, within=PATIENCE):
        """Return the first truthy `probe()`."""
        return await _wait(probe, self._changed.wait, what, within, self.report)


async def eventually(probe, what="the condition", *, within=PATIENCE, report=str):
    """Return the first truthy `probe()`. This polls, for state that sends no signal, such as files."""
    return await _wait(probe, lambda: asyncio.sleep(POLL_SECONDS), what, within, report)


async def _wait(probe, pause, what, within, report):
    try:
        async with asyncio.timeout(within):
            while not (found := probe()):
                await pause()
    except TimeoutError:
        raise NeverHappened(f"Waited {within:g} s for {what}.\n\n{report()}") from None
    return found


def section(title, lines, keep=80):
    """One part of a failure report: a heading and the last lines."""
    lines = list(lines)
    skipped = [f"({len(lines) - keep} earlier lines)"] if len(lines) > keep else []
    return "\n".join([f"--- {title} ---", *skipped, *(lines[-keep:] or ["(nothing)"]), ""])
