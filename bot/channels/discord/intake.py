"""Takes each message, live or missed, to where it belongs: the desk, the channel's talk, or nowhere."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import discord
from loguru import logger

from bot.channels.discord import access, message_text, notices, reading
from bot.channels.discord.backlog import Backlog
from bot.channels.discord.catch_up import CatchUp
from bot.channels.discord.changes import Changes
from bot.channels.discord.cursor import Cursor
from bot.channels.discord.message_context import ContextBuilder, is_stored
from bot.channels.discord.outages import Apologies
from bot.channels.discord.reading import Reader
from bot.channels.discord.reception import Reception
from bot.commands.desk import Desk
from bot.core.background import Background
from bot.core.markdown import shorten
from bot.core.recent import Recent
from bot.core.routes import Route
from bot.runtime.inbox import Approach, Said
from bot.runtime.services import Services
from storage import backoff, direct_channels, trees
from storage.errors import StoreError

MOST_ROUNDS_WITH_BOTS = 5
THREAD_NAME_LENGTH = 60


class Intake:
    def __init__(self, client: discord.Client, services: Services, reception: Reception, desk: Desk) -> None:
        self._client = client
        self._services = services
        self._reception = reception
        self._desk = desk
        self._changes = Changes(client, services, reception.account)
        self._reader = Reader()
        self._context = ContextBuilder(client, services, reception, self._reader, self._add_roles)
        self._cursor = Cursor(services.store, reception.account)
        self._background = Background()
        self._apologies = Apologies(services.store, self._background)
        self._backlog = Backlog(
            client,
            services,
            reception,
            self._reader,
            self._cursor,
            self._take,
            partial(self._take_speech, is_edit=True),
            self._add_roles,
        )
        self._catch_up: tuple[CatchUp, asyncio.Task[None]] | None = None
        self._turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._rounds_with_bots: Recent[int, int] = Recent()
        self._known_dms: Recent[str, None] = Recent()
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
            catch_up = CatchUp(*parts, self._take_found)
            self._catch_up = catch_up, self._background.start(catch_up.run())

    def guild_settled(self, guild: discord.Guild) -> None:
        """It has arrived, or never will."""
        self._context.recent.note_gaps(guild)
        if self._catch_up:
            self._catch_up[0].stop_waiting_for(guild)

    def take(self, message: discord.Message) -> None:
        if not (self._closed or self._cursor.has_seen(message.id)):
            self._cursor.begin(message.id)
            self._background.start(self._take(message))

    def edit(self, message: discord.Message) -> None:
        self._context.recent.edit(message, self._services.config.timezone)
        if self._reception.is_speech(message):
            self._changes.edit(message)
            if not self._closed and self._backlog.is_edited_request(message):
                self._background.start(self._take_speech(message, None, is_edit=True))

    def delete(self, channel_id: int, message_ids: Collection[int]) -> None:
        self._context.recent.delete(channel_id, *message_ids)
        self._changes.delete(message_ids)

    async def _take_found(self, messages: list[discord.Message], route: Route, is_cut: bool) -> None:
        self._context.recent.note_history(messages)
        await self._backlog.deal(messages, route, is_cut)

    async def _take(self, message: discord.Message, route: Route | None = None) -> None:
        if self._reception.is_speech(message):
            await self._take_speech(message, route)
        else:
            self._context.remember(message, route or self._reception.route(message.channel))
        self._cursor.finish(message.id)

    async def _take_speech(
        self, message: discord.Message, route: Route | None, *, is_edit: bool = False
    ) -> None:
        with self._changes.watching(message):
            async with self._turns.setdefault(message.channel.id, asyncio.Lock()):
                key = self._changes.key_of(message.id)
                if is_edit and await is_stored(self._services.store, lambda tx: trees.exists(tx, key)):
                    return
                route = route or await self._route(message)
                heard = await self._hear(message, route) if route else None
            # The desk joins the store's queue before the next in turn wakes, so the order holds.
            if heard:
                await self._hand_in(message, *heard)

    async def _hand_in(self, message: discord.Message, approach: Approach, said: Said) -> None:
        """The store accepts each message once, so it can be offered until the store has been mended."""
        pauses = backoff.delays(reading.FIRST_PAUSE, reading.LONGEST_PAUSE)
        has_files = bool(message.attachments)
        while current := self._changes.as_it_is_now(message, said):
            try:
                await self._apologies.saving(
                    message, self._desk.message(approach, current, has_files=has_files)
                )
            except StoreError as error:
                pause = next(pauses)
                logger.warning("A message is not stored yet; trying again in {} s. {}", pause, error)
            else:
                self._acknowledge(message)
                return
            await asyncio.sleep(pause)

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
        if is_heard:
            await self._context.resolve_reply(message)
        if not reception.is_addressed(message, route):
            self._context.remember(self._changes.latest(message), route)
            return None
        if route.is_direct and not is_heard and settings.dm_policy == "pairing" and not message.author.bot:
            await self._offer_pairing(message, route)
        text = message_text.own_words(message, self._client.user)
        is_command = self._services.config.commands.text and self._desk.is_command(text)
        approach = reception.of_message(message, route, is_command=is_command)
        if not approach or self._is_endless(message):
            self._context.remember(message, route)
            return None
        self._context.recent.delete(message.channel.id, message.id)  # where it was before an edit
        if route.is_direct and route.place not in self._known_dms:
            self._known_dms[route.place] = None
            self._services.store.write(direct_channels.remember, route.place, route.encode())
        if is_command:
            return approach, Said(text, message.created_at.timestamp())
        return await self._compose(message, approach, text)

    async def _compose(
        self, message: discord.Message, approach: Approach, text: str
    ) -> tuple[Approach, Said]:
        config, route = self._services.config, approach.route
        text, thread_name = message_text.readable(text, message, config.timezone), ""
        if isinstance(message.channel, discord.TextChannel) and access.opens_threads(config, route):
            thread_name = shorten(config.redact(text), THREAD_NAME_LENGTH) or "Conversation"
            approach = replace(approach, route=route.thread(str(message.id)))
        said = await self._context.build(message, route, approach, text)
        return approach, replace(said, thread_name=thread_name)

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
