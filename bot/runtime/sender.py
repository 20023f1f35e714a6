"""Sends the outbox: in order within a place, each post once, and no place waiting for another."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from loguru import logger

from bot.core.background import Background
from bot.core.channel import (
    Channel,
    Content,
    Doubt,
    Message,
    MessageRefused,
    Sent,
    TemporaryFailure,
    Undeliverable,
)
from bot.core.routes import Route, decode_route
from bot.runtime import receipts
from bot.runtime.review import review
from bot.runtime.services import Services
from bot.sessions import threads
from bot.sessions.posts import content_of
from bot.sessions.saved_files import following_move
from storage import backoff, outbox, runs
from storage.errors import StoreError
from storage.tables import Post
from storage.topics import Topic
from storage.transaction import Transaction

GIVE_UP_SECONDS = 24 * 3600
SCRIPT_GIVE_UP_SECONDS = 30  # a script is waiting to hear how it went
THREAD_SECONDS = 30  # a sub-agent, or an answer, is waiting for the thread
EDIT_SECONDS = 6  # just over one window of a channel's ordinary rate limit
UPLOAD_SECONDS = 300  # after failing for so long, the text is tried without its files
PROBES = 3  # more than one, since an outage may end between a failure and the probe after it
LAST_LOOK_SECONDS = 5
MAX_UNEXPECTED_ERRORS = 3  # more than one, since a garbled answer also shows as such an error
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60
DRAIN_SECONDS = 4

_MAY_PASS = (TemporaryFailure, ConnectionError, TimeoutError, StoreError)
_PROBE = Content("-# A message of mine is not getting through. Checking whether others do.")
_FAILS_ALONE = "Discord keeps failing on it, although it takes other messages."


class Sender:
    """Works on the first unsent post of each place, until it is sent or `receipts` has dealt with it."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._background = Background()
        self._sending: set[int] = set()
        self._closing = asyncio.Event()

    def start(self) -> None:
        self._subscription = self._store.subscribe(
            Topic.OUTBOX, lambda tx: outbox.next_in_each_place(tx, self._services.owner), self._take
        )

    async def close(self) -> None:
        """Sends what can be sent at once. The rest stays in the outbox for the next start."""
        self._closing.set()
        await self._background.close(DRAIN_SECONDS)
        self._subscription.cancel()
        await self._services.pacer.close()

    def _take(self, posts: Sequence[Post]) -> None:
        for post in posts:
            channel = self._services.channels.get(decode_route(post.route).sender)
            if channel and post.id not in self._sending:
                self._sending.add(post.id)
                self._background.start(self._deliver(channel, post))

    async def _deliver(self, channel: Channel, post: Post) -> None:
        try:
            if await self._send_or_settle(channel, post):
                self._sending.discard(post.id)
        except StoreError as error:
            logger.warning("A message for {} waits until the store is mended. {}", post.place, error)
            await self._wait_for_store(post)
        except Exception:
            logger.exception("A message for {} could not be dealt with", post.place)
            await self._store.write(outbox.give_up, post, receipts.INTERNAL_ERROR)
            self._sending.discard(post.id)

    async def _wait_for_store(self, post: Post) -> None:
        """Has the post taken again, but only once it is stored that it may have got through."""
        pauses = backoff.delays(FIRST_PAUSE, LONGEST_PAUSE)
        while not await self._closes_within(next(pauses)):
            with suppress(StoreError):
                await self._store.write(
                    lambda tx: outbox.find_unsent(tx, post) and outbox.note_fault(tx, post)
                )
                await self._take_again(post)
                return

    async def _take_again(self, post: Post) -> None:
        self._sending.discard(post.id)
        with suppress(StoreError):  # the store's sweep makes up for it
            await self._store.write(Transaction.wake, Topic.OUTBOX)

    async def _closes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), seconds)
        return self._closing.is_set()

    async def _send_or_settle(self, channel: Channel, post: Post) -> bool:
        """Returns False if the post has been left for the next start, or for another task."""
        try:
            async with asyncio.timeout(_time_limit(post)):
                return await self._persist(channel, post)
        except TimeoutError:
            await self._settle_overdue(channel, post)
        except Undeliverable as refusal:
            logger.warning("A message for {} was refused: {} ({})", post.place, refusal, refusal.__cause__)
            await self._store.write(receipts.refused, self._services.config, post, refusal)
        # The row may have been rewritten instead of settled, and is then taken like a new one.
        await self._take_again(post)
        return False

    async def _persist(self, channel: Channel, post: Post) -> bool:
        """Repeats what may pass, and raises `Undeliverable` for the rest. False if it was closed first."""
        pauses, unexpected, probes = backoff.delays(FIRST_PAUSE, LONGEST_PAUSE), 0, 0
        with self._services.pacer.priority(post.place):
            while True:
                try:
                    await self._attempt(channel, post)
                    return True
                except Undeliverable:
                    raise
                except _MAY_PASS as error:
                    logger.warning("A message for {} will be sent again: {!r}", post.place, error)
                    probes += isinstance(error, TemporaryFailure) and await self._fails_alone(channel, post)
                    if probes == PROBES:
                        raise MessageRefused(_FAILS_ALONE) from error
                except Exception as error:
                    logger.exception("Sending a message for {} failed", post.place)
                    if (unexpected := unexpected + 1) == MAX_UNEXPECTED_ERRORS:
                        raise MessageRefused(receipts.INTERNAL_ERROR) from error
                if self._failing_for(await self._store.write(outbox.note_fault, post)) > GIVE_UP_SECONDS:
                    raise Undeliverable("It could not be sent for 24 hours.")
                if await self._closes_within(next(pauses)):
                    return False
                if not (stored := await self._store.read(outbox.find_unsent, post)):
                    return True  # given up or erased meanwhile
                post = stored

    async def _fails_alone(self, channel: Channel, post: Post) -> bool:
        """Whether a post that has long been failing is not in its place, and a probe gets there.

        No error tells an outage from a message that Discord trips over. A later post would, but out of order.
        """
        if post.replaces or threads.opens_thread(post) or self._failing_for(post) <= UPLOAD_SECONDS:
            return False
        probe = None
        with suppress(Exception):
            message = await self._message(post)
            if await channel.find(message):
                return False
            if probe := await channel.send(Message(message.route, _PROBE, secrets.token_hex(12))):
                await channel.delete(probe.id, message.route)
        return probe is not None

    async def _attempt(self, channel: Channel, post: Post) -> None:
        if home := await self._closed_home(post):
            await self._store.write(outbox.send_again, post, home.encode(), home.place)
            return
        if post.speech and self._services.has_hooks:
            if not (released := await review(self._services, channel, post)):
                return
            post = released
        await self._store.make_sure_to_own()
        if threads.opens_thread(post):
            sent: Sent | None = Sent(await channel.open_thread(await self._message(post)))
        else:
            sent = await self._send(channel, post)
        await self._store.write(receipts.sent, self._services.config, post, sent)

    async def _settle_overdue(self, channel: Channel, post: Post) -> None:
        """Deals with a post whose time is up. The request that was cut short may have been carried out."""
        config, write = self._services.config, self._store.write
        logger.warning("A message for {} was not confirmed in time.", post.place)
        if not await write(outbox.find_unsent, post):  # the time ran out while its receipt was stored
            return
        post = await write(outbox.note_fault, post)
        if post.replaces:
            await write(outbox.set_edit_aside, post)
            return
        found = None
        with suppress(Exception):
            async with asyncio.timeout(LAST_LOOK_SECONDS):
                found = await channel.find(await self._message(post))
        if found:
            await write(receipts.sent, config, post, found)
        elif post.kind == "thread":
            reason = "Discord is limiting new threads, or did not answer."
            await write(receipts.refused, config, post, Undeliverable(reason))
        else:
            reason = f"It was not confirmed in {SCRIPT_GIVE_UP_SECONDS:g} seconds, and may not have arrived."
            await write(receipts.refused, config, post, Undeliverable(reason))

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

    async def _send(self, channel: Channel, post: Post) -> Sent | None:
        """Returns None unless that made a new message."""
        message = await self._message(post) if post.content else None
        if (
            post.replaces
            and (draft := await self._store.read(outbox.find, post.replaces))
            and draft.message_id
        ):
            if message:
                await self._services.pacer.finish(draft.place, draft.source)
                with suppress(MessageRefused):  # only the refusal of a new message counts
                    if await channel.edit(draft.message_id, message):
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
        return Message(route, content, post.nonce, doubt, self._failing_for(post) > UPLOAD_SECONDS)

    def _failing_for(self, post: Post) -> float:
        return self._store.clock() - post.failing_since if post.failing_since else 0


def _time_limit(post: Post) -> float | None:
    """Returns how long the post may hold up what waits for it. discord.py sleeps through any rate limit."""
    if post.kind == "script":
        return SCRIPT_GIVE_UP_SECONDS
    if post.replaces:
        return None if outbox.is_set_aside(post) else EDIT_SECONDS
    return THREAD_SECONDS if threads.opens_thread(post) else None
