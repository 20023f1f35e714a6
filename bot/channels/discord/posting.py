"""One bot account as a channel: posting, editing and opening threads, each safe to repeat."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp
import discord

from bot.channels.discord import internals, refusals, uploads
from bot.channels.discord.buttons import view_of
from bot.channels.discord.reading import NETWORK_FAULTS, describe_fault, uncut
from bot.channels.discord.reception import Reception
from bot.channels.discord.refusals import Code
from bot.core.channel import (
    Doubt,
    FileRefused,
    Message,
    MessageRefused,
    Sent,
    TemporaryFailure,
    Undeliverable,
)
from bot.core.routes import PERSON, Route
from bot.core.targets import Target
from storage.errors import StoreError

CLOCK_SLACK_SECONDS = 3600

_NO_PINGS = discord.AllowedMentions.none()
_NO_ANSWER = (aiohttp.ClientError, OSError, discord.RateLimited)


class Poster:
    """The `Channel` of one Discord account."""

    def __init__(self, client: discord.Client, logged_in: asyncio.Event, reception: Reception) -> None:
        self._client = client
        self._logged_in = logged_in
        self._reception = reception
        self.locate = reception.locate
        self.token_refused = asyncio.Event()

    async def send(self, message: Message) -> Sent | None:
        try:
            return await self._send(message)
        except Undeliverable as refusal:
            # Each blocked attempt can raise an alert for the server's moderators.
            if not message.content.reply_to or refusals.is_blocked_text(refusal.__cause__):
                raise
        # A reply also needs the permission to read the history.
        return await self._send(replace(message, content=replace(message.content, reply_to="")))

    async def _send(self, message: Message) -> Sent | None:
        # A nonce is soon forgotten, so a post that may have got through is looked for first.
        if found := await self.find(message):
            return found
        async with self._explained(message.route):
            try:
                return await self._post_with_files(message)
            except discord.HTTPException as error:
                # `find` has just got through, so the way to Discord is not blocked as a whole.
                if message.keeps_failing and refusals.is_refused_on_the_way(error):
                    raise MessageRefused(f"A proxy or firewall refused it ({error.status}).") from error
                raise

    async def _post_with_files(self, message: Message) -> Sent | None:
        """Posts the message, and leaves out its files if they are what fails."""
        place = await self.place(message.route)
        guild = self._client.get_guild(int(message.route.guild or 0))
        files, notes = await uploads.prepare(message.content.files, guild)
        try:
            return await self._post(place, message, files, notes)
        except Exception as error:
            if self._may_pass(error) and not message.keeps_failing:
                raise
            if not (note := uploads.explain(error, files)):
                raise
            if any(file.text for file in message.content.files):
                if found := await self.find(message):  # what replaces it has other nonces
                    return found
                raise FileRefused(note) from error
        # Only a try without them shows whether the files were the cause. The nonce keeps it single.
        return await self._post(place, message, [], [*notes, note])

    async def edit(self, message_id: str, message: Message) -> bool:
        try:
            async with self._explained(message.route):
                posted = await self._posted(message.route, message_id)
                view = view_of(message.content.buttons) or None
                await posted.edit(content=message.content.text, view=view, allowed_mentions=_NO_PINGS)
        except MessageRefused:
            raise
        except Undeliverable:
            return False
        return True

    async def delete(self, message_id: str, route: Route) -> None:
        with suppress(Undeliverable):
            async with self._explained(route):
                await (await self._posted(route, message_id)).delete()

    async def open_thread(self, message: Message) -> str:
        if message.route.parent:
            return await self._start_thread(message)
        # A forum post takes no nonce, so it must be looked for.
        found = await self.find(message)
        return found.id if found else await self._post_in_forum(message)

    async def resolve(self, target: Target) -> Route | None:
        await self._logged_in.wait()
        try:
            return await self._reception.resolve(target)
        except NETWORK_FAULTS as error:
            raise Undeliverable(f"Discord cannot be reached ({describe_fault(error)}).") from error

    async def first_viewer(self, route: Route, user_ids: Sequence[str]) -> str | None:
        """Members are not cached, so each is fetched. Any doubt counts as not seeing."""
        if not self._client.get_channel(channel_id := int(route.parent or route.target)):
            await self._logged_in.wait()
            await self._client.wait_until_ready()  # after a start, the servers are yet to arrive
        if not isinstance(channel := self._client.get_channel(channel_id), discord.abc.GuildChannel):
            return None
        for user_id in user_ids:
            with suppress(discord.HTTPException, *NETWORK_FAULTS):
                member = await uncut(channel.guild.fetch_member(int(user_id)))
                if channel.permissions_for(member).view_channel and not member.bot:
                    return user_id
        return None

    async def place(self, route: Route) -> discord.PartialMessageable:
        await self._logged_in.wait()
        if route.target.startswith(PERSON):
            direct = await self._client.create_dm(discord.Object(route.target.removeprefix(PERSON)))
            return self._client.get_partial_messageable(direct.id)
        return self._client.get_partial_messageable(int(route.target))

    async def _posted(self, route: Route, message_id: str) -> discord.PartialMessage:
        return (await self.place(route)).get_partial_message(int(message_id))

    async def _post(
        self, place: discord.PartialMessageable, message: Message, files: list[discord.File], notes: list[str]
    ) -> Sent | None:
        content = message.content
        pinged = discord.AllowedMentions(users=[discord.Object(content.ping)]) if content.ping else _NO_PINGS
        text, overflow = uploads.with_notes(content.text, notes)
        try:
            sent = await place.send(
                text,
                files=files or discord.utils.MISSING,
                nonce=message.nonce,
                reference=_reference(place, content.reply_to),  # type: ignore[arg-type]  # None is its default
                view=view_of(content.buttons),
                allowed_mentions=_NO_PINGS.merge(pinged),
                suppress_embeds=True,  # Discord would fetch any link that a model writes
            )
        except discord.NotFound as error:
            if error.code == Code.UNKNOWN_MESSAGE:  # the nonce's first message, which someone has deleted
                return None
            raise
        if overflow:
            with suppress(*NETWORK_FAULTS):  # the message itself has arrived
                await place.send(overflow, nonce=f"{message.nonce}n", allowed_mentions=_NO_PINGS)
        return Sent(str(sent.id), notes)

    async def find(self, message: Message) -> Sent | None:
        if not (doubt := message.doubt):
            return None
        route, content = message.route, message.content
        with suppress(Undeliverable):
            async with self._explained(route):
                await self._logged_in.wait()
                if content.thread_name and route.parent:
                    return Sent(str((await self._client.fetch_channel(int(route.target))).id))
                if content.thread_name and route.forum:
                    return await self._find_forum_post(message, _earliest(doubt))
                return await self._find_message(message, _earliest(doubt))
        return None

    async def _find_message(self, message: Message, after: discord.Object) -> Sent | None:
        wanted, has_files = _visible(message.content.text), bool(message.content.files)
        async for posted in (await self.place(message.route)).history(limit=None, after=after):
            is_ours = posted.author == self._client.user and not posted.interaction_metadata
            text, notes = uploads.split_notes(posted.content) if has_files else (posted.content, [])
            if is_ours and not posted.is_system() and _visible(text) == wanted:
                return Sent(str(posted.id), notes)
        return None

    async def _find_forum_post(self, message: Message, after: discord.Object) -> Sent | None:
        """A forum's posts are made one at a time, so any of ours after the last known one is this."""
        forum, wanted = await self._forum(message.route), _visible(message.content.thread_name)
        for thread in await forum.guild.active_threads():
            is_ours = (
                thread.parent_id == forum.id and self._client.user and thread.owner_id == self._client.user.id
            )
            if is_ours and thread.id > after.id and _visible(thread.name) == wanted:
                return Sent(str(thread.id))
        return None

    async def _start_thread(self, message: Message) -> str:
        """A thread has the id of the message that it starts from, and that message can have only one."""
        thread = message.route
        async with self._explained(thread, "create_public_threads"):
            await self._logged_in.wait()
            try:
                await internals.start_thread(
                    self._client, thread.parent, thread.target, message.content.thread_name
                )
            except discord.HTTPException as error:
                if error.code != Code.THREAD_EXISTS:
                    raise
        return thread.target

    async def _post_in_forum(self, message: Message) -> str:
        async with self._explained(message.route):
            forum = await self._forum(message.route)
        # Setting a moderated tag takes Manage Threads, so one is chosen only if there is no other.
        tags = (
            sorted(forum.available_tags, key=lambda tag: tag.moderated)[:1] if forum.flags.require_tag else []
        )
        async with self._explained(message.route, "manage_threads" if tags and tags[0].moderated else ""):
            made = await forum.create_thread(
                name=message.content.thread_name,
                content=message.content.text,
                allowed_mentions=_NO_PINGS,
                applied_tags=tags,
                suppress_embeds=True,
            )
        return str(made.thread.id)

    async def _forum(self, route: Route) -> discord.ForumChannel:
        await self._logged_in.wait()
        channel_id = int(route.target)
        channel = self._client.get_channel(channel_id) or await self._client.fetch_channel(channel_id)
        if not isinstance(channel, discord.ForumChannel):
            raise Undeliverable("The channel is not a forum.")
        return channel

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, discord.HTTPException):
            return refusals.may_pass(error)
        # A closed client raises all sorts of things, and the post is for the next start.
        return isinstance(error, (*_NO_ANSWER, StoreError)) or self._client.is_closed()

    @asynccontextmanager
    async def _explained(self, route: Route, needed: str = "") -> AsyncIterator[None]:
        """Classifies an error for the sender. A revoked token ends the process, and the post waits."""
        try:
            yield
        except asyncio.CancelledError:
            if self._logged_in.is_set():
                internals.end_global_rate_limit(self._client)
            raise
        except discord.HTTPException as error:
            if error.status == 401:
                self.token_refused.set()
            needed = needed or ("send_messages_in_threads" if route.parent else "send_messages")
            raise refusals.classify(error, needed) from error
        except Exception as error:
            if self._may_pass(error):
                raise TemporaryFailure(f"{type(error).__name__}: {describe_fault(error)}") from error
            raise


def _reference(place: discord.PartialMessageable, message_id: str) -> discord.MessageReference | None:
    """If that message is gone or elsewhere, Discord posts an ordinary one."""
    if not message_id:
        return None
    return discord.MessageReference(message_id=int(message_id), channel_id=place.id, fail_if_not_exists=False)


def _earliest(doubt: Doubt) -> discord.Object:
    by_time = discord.utils.time_snowflake(datetime.fromtimestamp(doubt.since - CLOCK_SLACK_SECONDS, UTC))
    return discord.Object(max(by_time, int(doubt.after_id or 0)))


def _visible(text: str) -> str:
    """Discord may strip white space and invisible characters from what it stores."""
    return "".join(character for character in text if character.isprintable() and not character.isspace())
