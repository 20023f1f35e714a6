"""What is wrong with the store just now, for the log, the health check and the people who wait."""

import asyncio
import time

from loguru import logger

PATIENCE_SECONDS = 10.0  # a shorter wait, as for a server's restart, is not worth telling people


class Condition:
    """The store's threads report to it, and the event loop reads it."""

    def __init__(self) -> None:
        self.obstacle = ""  # why writes wait
        self.damage = ""  # stays, since a file is only restored while the bot is stopped
        self.stuck = asyncio.Event()  # set while writes have waited for long
        self._loop = asyncio.get_running_loop()
        self._since = 0.0

    def note_obstacle(self, why: str) -> None:
        if not self.obstacle:
            self._since = time.monotonic()
            logger.error("The store cannot be written: {}. Work waits until it can.", why)
        self.obstacle = why
        if time.monotonic() - self._since >= PATIENCE_SECONDS:
            self._loop.call_soon_threadsafe(self.stuck.set)

    def note_commit(self) -> None:
        if self.obstacle:
            self.obstacle = ""
            logger.info("The store can be written again.")
            self._loop.call_soon_threadsafe(self.stuck.clear)

    def note_damage(self, sentence: str) -> None:
        if not self.damage:
            logger.error(sentence)
        self.damage = sentence
