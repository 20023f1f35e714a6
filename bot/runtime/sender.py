"""Sends the outbox: in order within a place, each post once, and no place waiting for another."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from loguru import logger

from bot.core.background import Background
from bot.core.channel import Channel, Doubt, FileRefused, Message, Undeliverable
from bot.core.routes import Route, decode_route
from bot.runtime import receipts
from bot.runtime.review import review
from bot.runtime.services import Services
from bot.sessions.posts import content_of
from bot.sessions.saved_files import following_move
from storage import outbox, runs
from storage.tables import Post
from storage.topics import Topic

GIVE_UP_SECONDS = 24 * 3600
SCRIPT_GIVE_UP_SECONDS = 30  # a script is waiting to hear how it went
LAST_LOOK_SECONDS = 5
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60
DRAIN_SECONDS = 4


class Sender:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._background = Background()
        self._sending: set[int] = set()
        self._closing = asyncio.Event()

    def start(self) -> None:
        self._store.follow(
            Topic.OUTBOX, lambda tx: outbox.next_in_each_place(tx, self._services.owner), self._take
        )

    async def close(self) -> None:
        """Sends what can be sent at once. The rest stays in the outbox for the next start."""
        self._closing.set()
        await self._background.close(DRAIN_SECONDS)
        self._store.unfollow(Topic.OUTBOX)
        await self._services.pacer.close()

    def _take(self, posts: Sequence[Post]) -> None:
        for post in posts:
            channel = self._services.channels.get(decode_route(post.route).sender)
            if channel and post.id not in self._sending:
                self._sending.add(post.id)
                self._background.start(self._deliver(channel, post))

    async def _deliver(self, channel: Channel, post: Post) -> None:
        try:
            async with asyncio.timeout(SCRIPT_GIVE_UP_SECONDS if post.kind == "script" else None):
                if not await self._persist(channel, post):
                    return
        except TimeoutError:
            await self._settle_overdue(channel, post)
        self._sending.discard(post.id)

    async def _settle_overdue(self, channel: Channel, post: Post) -> None:
        """The request that was cut short may have been carried out."""
        post = await self._store.write(outbox.note_fault, post)
        message_id = None
        with suppress(Exception):
            async with asyncio.timeout(LAST_LOOK_SECONDS):
                message_id = await channel.find(await self._message(post))
        if message_id:
            await self._store.write(outbox.confirm, post, message_id)
        else:
            reason = f"It was not confirmed in {SCRIPT_GIVE_UP_SECONDS:g} seconds, and may not have arrived."
            await self._store.write(receipts.refused, self._services.config, post, reason)

    async def _persist(self, channel: Channel, post: Post) -> bool:
        """False if the sender was closed first."""
        pause = FIRST_PAUSE
        with self._services.pacer.priority(post.place):
            while failed := await self._attempt(channel, post):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), pause)
                    return False
                stored = await self._store.read(outbox.find, failed.key)
                if not stored or stored.settled_at is not None:  # given up or erased meanwhile
                    break
                post = stored
                pause = min(pause * 2, LONGEST_PAUSE)
        return True

    async def _attempt(self, channel: Channel, post: Post) -> Post | None:
        """Returns the post as it now is, if it has to be tried again."""
        write = self._store.write
        try:
            if home := await self._closed_home(post):
                await write(outbox.send_again, post, home.encode(), home.place)
                return None
            if post.speech and self._services.has_hooks:
                if not (released := await review(self._services, channel, post)):
                    return None
                post = released
            if post.kind == "thread":
                thread_id = await channel.open_thread(await self._message(post))
                await write(receipts.thread_opened, self._services.config, post, thread_id)
            else:
                await write(outbox.confirm, post, await self._send(channel, post))
        except FileRefused as refusal:
            await write(receipts.file_refused, self._services.config, post, str(refusal))
        except Undeliverable as refusal:
            logger.warning("A message for {} was refused: {}", post.place, refusal)
            await write(receipts.refused, self._services.config, post, str(refusal))
        except Exception as error:
            post = await write(outbox.note_fault, post)
            if self._store.clock() - (post.failing_since or 0) <= GIVE_UP_SECONDS:
                logger.warning("A message for {} will be sent again: {!r}", post.place, error)
                return post
            logger.error("Giving up on a message for {}: {!r}", post.place, error)
            await write(receipts.refused, self._services.config, post, "It could not be sent for 24 hours.")
        return None

    async def _closed_home(self, post: Post) -> Route | None:
        """The place that a result for `announceTo` came from, if it was restricted while the post waited."""
        services, route = self._services, decode_route(post.route)
        if not (route.parent and post.kind == "message" and post.content):
            return None
        if route.target != services.config.agents.defaults.subagents.announce_to:
            return None
        run = await self._store.read(runs.find, post.source)
        if not run or (home := decode_route(run.route)).for_reports != route:
            return None
        await services.learn_viewers(home)
        return None if services.config.places.is_public(home) else home

    async def _send(self, channel: Channel, post: Post) -> str | None:
        """Returns the id of the message, if that is a new one."""
        await self._store.make_sure_to_own()
        message = await self._message(post) if post.content else None
        if (
            post.replaces
            and (draft := await self._store.read(outbox.find, post.replaces))
            and draft.message_id
        ):
            await self._services.pacer.finish(draft.place, draft.source)
            if message and await channel.edit(draft.message_id, message):
                return None
            # First, or a later attempt could edit the draft into a copy of what this one sends.
            await channel.delete(draft.message_id, decode_route(draft.route))
        return await channel.send(message) if message else None

    async def _message(self, post: Post) -> Message:
        doubt = None
        if post.doubtful:
            doubt = Doubt(await self._store.read(outbox.last_sent_id, post.place), post.created_at)
        route, content = decode_route(post.route), content_of(post)
        if files := tuple(following_move(self._services.config, route, it) for it in content.files):
            content = replace(content, files=files)
        return Message(route, content, post.nonce, doubt)
