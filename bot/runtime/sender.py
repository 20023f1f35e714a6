"""Sends the outbox: in order within a place, each post once, and no place waiting for another."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from loguru import logger

from bot.core.background import Background
from bot.core.channel import Channel, Undeliverable
from bot.core.routes import decode_route
from bot.runtime.services import Services
from bot.sessions.posts import message_of
from storage import outbox
from storage.tables import Post
from storage.transaction import Topic, Transaction

GIVE_UP_SECONDS = 24 * 3600
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60
DRAIN_SECONDS = 4


class Sender:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._background = Background()
        self._sending: set[int] = set()
        self._closing = asyncio.Event()
        self._closed = False

    def start(self) -> None:
        self._store.follow(
            Topic.OUTBOX, lambda tx: outbox.next_in_each_place(tx, self._services.owner), self._take
        )

    async def close(self) -> None:
        """Sends what can be sent at once. The rest stays in the outbox for the next start."""
        self._closing.set()
        await self._background.close(DRAIN_SECONDS)
        self._closed = True
        self._store.unfollow(Topic.OUTBOX)

    def _take(self, posts: Sequence[Post]) -> None:
        for post in posts:
            channel = self._services.channels.get(decode_route(post.route).channel)
            if channel and post.id not in self._sending and not self._closed:
                self._sending.add(post.id)
                self._background.start(self._deliver(channel, post))

    async def _deliver(self, channel: Channel, post: Post) -> None:
        pause = FIRST_PAUSE
        while True:
            try:
                await self._store.write(outbox.confirm, post, await self._send(channel, post))
                break
            except Undeliverable as refusal:
                logger.warning("A message for {} was refused: {}", post.place, refusal)
                await self._store.write(_fall_back, post, str(refusal))
                break
            except Exception as error:
                post = await self._store.write(outbox.note_fault, post)
                if self._store.clock() - (post.failing_since or 0) > GIVE_UP_SECONDS:
                    logger.error("Giving up on a message for {}: {!r}", post.place, error)
                    await self._store.write(outbox.give_up, post, "It could not be sent for 24 hours.")
                    break
                logger.warning(
                    "A message for {} will be sent again in {:g} s: {!r}", post.place, pause, error
                )
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause)
                return
            pause = min(pause * 2, LONGEST_PAUSE)
        self._sending.discard(post.id)

    async def _send(self, channel: Channel, post: Post) -> str | None:
        message = message_of(post)
        # A nonce is soon forgotten, so a post that may have got through is looked for first.
        if post.doubtful:
            after_id = await self._store.read(outbox.last_sent_id, post.place)
            if found := await channel.find(message, after_id=after_id, since=post.created_at):
                return found
        return await channel.send(message)


def _fall_back(tx: Transaction, post: Post, reason: str) -> None:
    if fallback := decode_route(post.route).fallback:
        outbox.send_again(tx, post, fallback.encode(), fallback.place)
    else:
        outbox.give_up(tx, post, reason)
