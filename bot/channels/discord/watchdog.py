"""Keeps the gateway connection alive where discord.py would not, and within Discord's limit on logins."""

import asyncio
from contextlib import suppress
from typing import Literal

import discord
from loguru import logger

from bot.channels.discord import internals
from bot.core.background import Background, first_of
from storage import backoff, facts
from storage.store import Store

STALL_SECONDS = 15.0
GIVE_UP_SECONDS = 90.0
LIBRARY_LOGIN_PAUSE = 5.0  # what discord.py itself waits before a repeated IDENTIFY
# Discord resets the token after 1,000 logins in a day. These allow 200 + 720.
LOGIN_BURST, LOGIN_INTERVAL = 200, 120.0


class LoginLimiter:
    """Spaces out an account's IDENTIFYs. The token bucket is stored, so it also holds a crash loop back."""

    def __init__(self, store: Store, account: str) -> None:
        self._store = store
        self._name = f"discord login budget of {account}"
        self._full_at = 0.0  # when the bucket will be full again
        self._backoff = self._last_login_at = 0.0

    async def load(self) -> None:
        stored = await self._store.read(facts.recall, self._name)
        self._full_at = float(stored or 0)

    def delay(self) -> float:
        """Return the seconds until the next login is allowed."""
        now = self._store.clock()
        allowed_at = max(
            self._full_at - (LOGIN_BURST - 1) * LOGIN_INTERVAL, self._last_login_at + self._backoff
        )
        return min(max(allowed_at - now, 0), LOGIN_INTERVAL)  # the clock may have been set back

    def note_login(self) -> None:
        now = self._last_login_at = self._store.clock()
        self._backoff = backoff.next_delay(self._backoff, 2 * LIBRARY_LOGIN_PAUSE, LOGIN_INTERVAL)
        self._full_at = min(max(self._full_at, now) + LOGIN_INTERVAL, now + LOGIN_BURST * LOGIN_INTERVAL)
        # Not awaited: with a full disk, the bot must still come online to say so.
        self._store.write(facts.remember, self._name, str(self._full_at))

    def note_accepted(self) -> None:
        self._backoff = self._last_login_at = 0.0


class Watchdog:
    """Runs `Client.connect`, and calls it anew, which starts a fresh session, when resuming leads nowhere.

    Left alone, discord.py retries a dead resume host for ever, waits for ever on a socket whose heartbeats
    are answered, and repeats a refused login every five seconds.
    """

    def __init__(self, client: discord.Client, background: Background, logins: LoginLimiter) -> None:
        self.state: Literal["connecting", "connected", "disconnected", "stalled"] = "connecting"
        self._client = client
        self._background = background
        self._logins = logins
        self._up, self._down = asyncio.Event(), asyncio.Event()
        self._connection: asyncio.Task[None] | None = None

    def note_connected(self) -> None:
        self.state = "connected"
        self._logins.note_accepted()
        self._down.clear()
        self._up.set()

    def note_disconnected(self) -> None:
        if self.state != "stalled":
            self.state = "disconnected"
        self._up.clear()
        self._down.set()
        # A longer pause cannot be made in `before_identify_hook`: the open socket would time out.
        if self._connection and self._logins.delay() > LIBRARY_LOGIN_PAUSE and not self._client.is_closed():
            self._connection.cancel()

    async def stay_connected(self) -> None:
        """Run until the client is closed. Raises what `Client.connect` raises."""
        while not self._client.is_closed():
            if delay := self._logins.delay():
                logger.warning("Logging in again in {:.0f} s, to stay within Discord's daily limit.", delay)
                await asyncio.sleep(delay)
            self.state = "connecting"
            connection = self._connection = asyncio.create_task(self._connect())
            try:
                await first_of(asyncio.wait([connection]), self._watch())
            finally:
                while connection.cancel():  # on Python 3.11, the library's `wait_for` can swallow one
                    await asyncio.wait([connection], timeout=1)
            if not connection.cancelled():
                connection.result()
            self._close_socket()

    async def _connect(self) -> None:
        for pause in backoff.delays(2):
            try:
                await self._client.connect()
                return
            except AttributeError:
                # discord.py reconnects by itself, but trips if it has never had a socket to resume.
                if internals.has_had_socket(self._client):
                    raise
            await asyncio.sleep(pause)

    async def _watch(self) -> None:
        """Return once there has been no session for too long."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(GIVE_UP_SECONDS):
                    await first_of(self._up.wait(), self._close_stalled_sockets())
                await self._down.wait()
        logger.warning("No connection to Discord for {:g} s; starting a new session.", GIVE_UP_SECONDS)

    async def _close_stalled_sockets(self) -> None:
        for timeout in backoff.delays(STALL_SECONDS):
            await asyncio.sleep(timeout)
            if self.state != "connecting" and self._close_socket():
                self.state = "stalled"
                logger.warning("Discord has not resumed the session; connecting again.")

    def _close_socket(self) -> bool:
        """Return whether one was open."""
        if not internals.is_socket_open(self._client):
            return False
        self._background.start(internals.close_socket(self._client))
        return True
