"""Takes each message, live or missed, to where it belongs: the desk, the channel's talk, or nowhere."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from weakref import WeakValueDictionary

import discord
from loguru import logger

from bot.channels.discord import access, attachments, message_text, notices, reading
from bot.channels.discord.backlog import Backlog
from bot.channels.discord.catch_up import CatchUp
from bot.channels.discord.changes import Changes
from bot.channels.discord.cursor import Cursor
from bot.channels.discord.outages import Apologies
from bot.channels.discord.reading import Reader
from bot.channels.discord.reception import Reception
from bot.channels.discord.talk import Talk
from bot.commands import typed
from bot.commands.desk import Desk
from bot.core.background import Background
from bot.core.exposure import Provenance
from bot.core.markdown import shorten
from bot.core.quoting import as_data
from bot.core.recent import Recent
from bot.core.routes import Route
from bot.runtime.inbox import Approach, Said
from bot.runtime.services import Services
from storage import direct_channels, trees
from storage.errors import StoreError

MOST_ROUNDS_WITH_BOTS = 5
HISTORY_PATIENCE_SECONDS = 1.5
THREAD_NAME_LENGTH = 60


class Intake:
    def __init__(self, client: discord.Client, services: Services, reception: Reception, desk: Desk) -> None:
        self.talk = Talk()
        self._client = client
        self._services = services
        self._reception = reception
        self._desk = desk
        self._changes = Changes(client, services, reception.account)
        self._reader = Reader()
        self._cursor = Cursor(services.store, reception.account)
        self._background = Background()
        self._apologies = Apologies(services.store, self._background)
        self._backlog = Backlog(
            client, services, reception, self._reader, self._cursor, self._take, self._add_roles
        )
        self._catch_up: tuple[CatchUp, asyncio.Task[None]] | None = None
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._rounds_with_bots: Recent[int, int] = Recent()
        self._known_dms: Recent[str, None] = Recent()
        self._receiving = asyncio.Semaphore(attachments.MESSAGES_AT_ONCE)
        self._closed = False

    async def recall(self) -> None:
        await self._cursor.recall()

    async def close(self) -> None:
        """What is cut short here, or comes later, is read at the next start."""
        self._closed = True
        await self._background.close()
        self._cursor.save()

    def session_began(self) -> None:
        if self._catch_up:
            self._catch_up[1].cancel()
        if not self._closed:
            parts = self._client, self._services, self._reception, self._desk, self._reader, self._cursor
            catch_up = CatchUp(*parts, self._backlog.deal)
            self._catch_up = catch_up, self._background.start(catch_up.run())

    def guild_settled(self, guild: discord.Guild) -> None:
        """It has arrived, or never will."""
        self.talk.note_gaps(guild)
        if self._catch_up:
            self._catch_up[0].stop_waiting_for(guild)

    def take(self, message: discord.Message) -> None:
        if not (self._closed or self._cursor.has_seen(message.id)):
            self._cursor.begin(message.id)
            self._background.start(self._take(message))

    def edit(self, message: discord.Message) -> None:
        if self._reception.is_speech(message):
            self.talk.edit(message)
            self._changes.edit(message)

    def delete(self, channel_id: int, message_ids: Collection[int]) -> None:
        self.talk.delete(channel_id, *message_ids)
        self._changes.delete(message_ids)

    async def _take(self, message: discord.Message, route: Route | None = None) -> None:
        if self._reception.is_speech(message):
            with self._changes.watching(message):
                async with self._turns.setdefault(message.channel.id, asyncio.Lock()):
                    route = route or await self._route(message)
                    heard = await self._hear(message, route) if route else None
                # The desk joins the store's queue before the next in turn wakes, so the order holds.
                if heard:
                    await self._hand_in(message, *heard)
        self._cursor.finish(message.id)

    async def _hand_in(self, message: discord.Message, approach: Approach, said: Said) -> None:
        """The store accepts each message once, so it can be offered until the store has been mended."""
        pause, has_files = reading.FIRST_PAUSE, bool(message_text.files_of(message))
        while current := self._changes.as_it_is_now(message, said):
            try:
                await self._apologies.saving(
                    message, self._desk.message(approach, current, has_files=has_files)
                )
            except StoreError as error:
                logger.warning("A message is not stored yet; trying again in {} s. {}", pause, error)
            else:
                self._acknowledge(message)
                return
            await asyncio.sleep(pause)
            pause = min(pause * 2, reading.LONGEST_PAUSE)

    async def _route(self, message: discord.Message) -> Route | None:
        if isinstance(message.channel, discord.PartialMessageable):  # such as a thread that was archived
            try:
                place = await self._reader.insist(partial(self._client.fetch_channel, message.channel.id))
            except (discord.NotFound, discord.Forbidden):
                return None
            if not isinstance(place, reading.Place):
                return None
            message.channel = place
        return self._reception.route(message.channel)

    async def _hear(self, message: discord.Message, route: Route) -> tuple[Approach, Said] | None:
        reception, settings = self._reception, self._services.config.account(route.account)
        if (is_heard := reception.hears(message, route)) and not message.author.bot:
            self._rounds_with_bots.pop(message.channel.id, None)
        if not reception.is_addressed(message, route):
            if is_heard and not route.is_direct:
                self.talk.add(message, settings.history_limit)
            return None
        if route.is_direct and not is_heard and settings.dm_policy == "pairing" and not message.author.bot:
            await self._offer_pairing(message, route)
        text = message_text.own_words(message, self._client.user)
        is_command = self._services.config.commands.text and typed.is_command(text)
        approach = reception.of_message(message, route, is_command=is_command)
        if not approach or self._is_endless(message):
            return None
        if route.is_direct and route.place not in self._known_dms:
            self._known_dms[route.place] = None
            self._services.store.write(direct_channels.remember, route.place, route.encode())
        if is_command:
            return approach, Said(text, message.created_at.timestamp())
        return await self._compose(message, approach, text)

    async def _compose(
        self, message: discord.Message, approach: Approach, text: str
    ) -> tuple[Approach, Said]:
        config, route, sent_at = self._services.config, approach.route, message.created_at.timestamp()
        if self.talk.claim_gap(message.channel.id) and self._reception.needs_mention(message, route):
            with suppress(TimeoutError, discord.HTTPException):
                await asyncio.wait_for(self._recall_talk(message, route), HISTORY_PATIENCE_SECONDS)
        quoted = tuple(map(self._changes.key_of, self.talk.quoted_with(message)))
        text = message_text.readable(text, message)
        before, provenance = self._context(message, self.talk.take_before(message))
        said = Said(text or message_text.NO_TEXT, sent_at, before, is_plain=True, provenance=provenance)
        said = replace(said, quoted=quoted, files=len(message.attachments))
        if isinstance(message.channel, discord.TextChannel) and access.opens_threads(config, route):
            approach = replace(approach, route=replace(route, target=str(message.id), parent=route.target))
            title = config.redact(text)
            said = replace(said, thread_name=shorten(title, THREAD_NAME_LENGTH) or "Conversation")
        if files := message_text.files_of(message):
            async with self._receiving:
                after, images = await attachments.receive(
                    files, str(message.id), self._services, approach, self._client.http.proxy
                )
            said = replace(said, after=after, images=images)
        return approach, said

    def _context(
        self, message: discord.Message, recent: list[message_text.Rendered]
    ) -> tuple[str, Provenance]:
        config, own, own_quote_at = self._services.config, message_text.render(message), None
        parts = (
            ["Said here meanwhile:", as_data("\n".join(it.quote(config) for it in recent))] if recent else []
        )
        if original := message_text.referenced(message):
            parts += ["In reply to:", as_data((quoted := message_text.render(original)).quote(config))]
            if original.author == self._client.user:
                own_quote_at = quoted.sent_at
            else:
                recent = [*recent, quoted]
        for heading, text in (("Forwarded:", own.forwarded), ("Shown with the message:", own.extras)):
            parts += [heading, as_data(text)] if text else []
        is_outside = any(it.author_id != own.author_id or it.has_foreign_text for it in (own, *recent))
        people = "\n".join(
            [*(f"{it.content}\n{it.forwarded}" for it in recent if not it.is_from_bot), own.forwarded]
        )
        return "\n".join(parts), Provenance(
            own.is_from_bot, is_outside or bool(own.files), people, own_quote_at
        )

    async def _recall_talk(self, message: discord.Message, route: Route) -> None:
        """Goes back to the last message that was accepted: the model has seen what came before that."""
        if not (limit := self._services.config.account(route.account).history_limit):
            return
        page = await self._reader.insist(partial(reading.page_before, message.channel, message, limit))
        unseen = await self._services.store.read(
            lambda tx: list(takewhile(lambda it: not trees.exists(tx, f"{route.sender}:{it.id}"), page))
        )
        reception = self._reception
        speech = list(filter(reception.is_speech, unseen))
        await self._add_roles(speech, route)
        for earlier in speech:
            if reception.hears(earlier, route) and not reception.mentions_me(earlier):
                self.talk.add(earlier, limit)

    async def _add_roles(self, messages: list[discord.Message], route: Route) -> None:
        guild = self._client.get_guild(int(route.guild or 0))
        if guild and access.roles_matter(self._services.config, route):
            await self._reader.add_roles(guild, messages)

    async def _offer_pairing(self, message: discord.Message, route: Route) -> None:
        services, author = self._services, message.author
        name = shorten(author.name, message_text.MAX_NAME_LENGTH)
        stranger = Approach(str(message.id), route, str(author.id), name, agent_id="")
        await services.store.write(notices.offer_pairing, services.config, services.owner, stranger)

    def _is_endless(self, message: discord.Message) -> bool:
        if not message.author.bot:
            return False
        rounds = self._rounds_with_bots.get(message.channel.id, 0) + 1
        self._rounds_with_bots[message.channel.id] = rounds
        if rounds == MOST_ROUNDS_WITH_BOTS + 1:
            logger.info("Not hearing bots in {} until a person speaks there.", message.channel.id)
        return rounds > MOST_ROUNDS_WITH_BOTS

    def _acknowledge(self, message: discord.Message) -> None:
        settings = self._services.config.messages
        if not settings.ack_reaction:
            return
        scopes = ["all", "group-all" if message.guild else "direct"]
        if message.guild and self._reception.mentions_me(message):
            scopes.append("group-mentions")
        if settings.ack_reaction_scope in scopes:
            self._background.start(_react(message, settings.ack_reaction))


async def _react(message: discord.Message, emoji: str) -> None:
    try:
        await message.add_reaction(emoji)
    except reading.NETWORK_FAULTS as error:
        logger.warning(
            "messages.ackReaction was not added ({}). It needs Add Reactions, and an emoji.", error
        )
