"""Ends a reconnection that has stalled. Its heartbeats are answered, so discord.py would wait for ever."""

import asyncio
from typing import Literal

import discord
from loguru import logger

from bot.core.background import Background

FIRST_PATIENCE, LONGEST_PATIENCE = 15.0, 120.0

_KEEP_SESSION = 4000  # after a close with 1000, Discord would not replay what was missed


class Watchdog:
    def __init__(self, client: discord.Client, background: Background) -> None:
        self.state: Literal["connecting", "connected", "disconnected", "stalled"] = "connecting"
        self._client = client
        self._background = background
        self._timer: asyncio.TimerHandle | None = None

    def watch(self) -> None:
        if not self._timer:
            self.state = "disconnected"
            self._check_after(FIRST_PATIENCE)

    def rest(self) -> None:
        self.state = "connected"
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _check_after(self, seconds: float) -> None:
        def check() -> None:
            if (socket := self._client.ws) and socket.open:
                self.state = "stalled"
                logger.warning("Discord has not resumed the session; connecting again.")
                self._background.start(socket.close(_KEEP_SESSION))
            self._check_after(min(seconds * 2, LONGEST_PATIENCE))

        self._timer = asyncio.get_running_loop().call_later(seconds, check)
