"""How far one account has got: every message up to the floor has been dealt with, and some above it."""

import asyncio
from datetime import UTC, datetime

import discord

from storage import facts
from storage.store import Store

SAVE_AFTER_SECONDS = 1.0  # saving at once would put a commit in the way of each answer
MOST_REMEMBERED = 2000

_SLACK = 5000 << 22  # five seconds in ids: events of different channels can overtake each other


class Cursor:
    def __init__(self, store: Store, account: str) -> None:
        self.floor = 0
        self.has_gap = True  # while it has, the floor stays where it is
        self.is_new = False  # the account has never been online, so it can have missed nothing
        self._store = store
        self._name = facts.CURSOR_OF + account
        self._done: set[int] = set()
        self._in_hand: set[int] = set()
        self._saved = ""
        self._timer: asyncio.TimerHandle | None = None

    async def recall(self) -> None:
        stored = await self._store.read(facts.recall, self._name)
        self._saved, self.is_new = stored or "", not stored
        first_start = discord.utils.time_snowflake(datetime.fromtimestamp(self._store.clock(), UTC))
        self.floor, *done = [int(word) for word in self._saved.split()] or [first_start]
        self._done = set(done)
        self.save()

    def has_seen(self, message_id: int) -> bool:
        return message_id in self._done or message_id in self._in_hand

    def begin(self, message_id: int) -> None:
        """Until it is finished, the floor stays below it, so after a failure the next start reads it."""
        self._in_hand.add(message_id)

    def finish(self, message_id: int) -> None:
        self._in_hand.discard(message_id)
        self._done.add(message_id)
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(SAVE_AFTER_SECONDS, self.save)

    def save(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._done and not self.has_gap:
            self.floor = max(self.floor, min([max(self._done) - _SLACK, *(it - 1 for it in self._in_hand)]))
        done = sorted(it for it in self._done if it > self.floor)[-MOST_REMEMBERED:]
        self._done = set(done)
        if (text := " ".join(map(str, [self.floor, *done]))) != self._saved:
            self._saved = text
            self._store.write(facts.remember, self._name, text)
