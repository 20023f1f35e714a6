"""Sorts the messages that catching up has found: those to answer late, and those only to own up to."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import discord
from loguru import logger

from bot.channels.discord import notices
from bot.channels.discord.cursor import Cursor
from bot.channels.discord.reading import Reader
from bot.channels.discord.reception import Reception
from bot.core.routes import Route
from bot.runtime.inbox import Approach
from bot.runtime.services import Services
from storage import bindings

MOST_LATE_ANSWERS = 50
LATEST_ANSWER_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class Backlog:
    _client: discord.Client
    _services: Services
    _reception: Reception
    _reader: Reader
    _cursor: Cursor
    _take: Callable[[discord.Message, Route], Awaitable[None]]  # as if it had just arrived
    _take_edited: Callable[[discord.Message, Route], Awaitable[None]]  # as if it had just been edited
    _add_roles: Callable[[list[discord.Message], Route], Awaitable[None]]

    async def deal(self, messages: list[discord.Message], route: Route, is_cut: bool) -> None:
        """Takes the messages that were missed, and those seen before that an edit has made into requests."""
        cursor = self._cursor
        seen = {it.id for it in messages if it.id <= cursor.floor or cursor.has_seen(it.id)}
        speech = [it for it in messages if it.id in seen and self._reception.is_speech(it)]
        edited = list(filter(self.is_edited_request, speech))[-MOST_LATE_ANSWERS:]
        await self._deal_missed([it for it in messages if it.id not in seen], route, is_cut)
        await self._add_roles(edited, route)
        for message in edited:
            try:
                await self._take_edited(message, route)
            except Exception:
                logger.exception("An edited message could not be taken in")

    async def _deal_missed(self, messages: list[discord.Message], route: Route, is_cut: bool) -> None:
        services, reception = self._services, self._reception
        speech = [message for message in messages if reception.is_speech(message)]
        reception.late.update(ids := {message.id for message in messages})
        try:
            # Roles can choose the agent, and so the patterns that count as a mention.
            await self._add_roles(list(filter(reception.fits_any_agents_pattern, speech)), route)
            addressed = [it for it in speech if reception.is_addressed(it, route)]
            rest = [it for it in speech if it not in addressed and not reception.is_for_others(it, route)]
            stranded = await self._said_while_bound(rest, route)
            # Each author costs a request, so older talk, which no model will see, is left out.
            recent = speech[::-1][: services.config.account(route.account).history_limit]
            await self._add_roles([*addressed, *stranded, *recent], route)
            meant = [it for it in addressed if reception.hears(it, route)]
            earliest = services.store.clock() - LATEST_ANSWER_SECONDS
            in_time = [it for it in meant if (it.edited_at or it.created_at).timestamp() >= earliest][
                -MOST_LATE_ANSWERS:
            ]
            too_late = [*stranded, *(it for it in meant if it not in in_time)]
            if meant or too_late:
                self._reader.leave_room_for_answer()
            if is_cut:
                await self._tell_unread(route, was_asked=bool(meant))
            await self._tell_missed(too_late, route)
            for message in messages:
                if message in too_late:
                    self._cursor.finish(message.id)
                elif not self._cursor.has_seen(message.id):
                    await self._take_late(message, route)
            # The binding may have ended only just now.
            await self._tell_missed(await self._said_while_bound(in_time, route), route)
        finally:
            reception.late -= ids

    def is_edited_request(self, message: discord.Message) -> bool:
        """Returns whether the message mentions the bot, and has an edit that may not have been seen.

        Discord sends an edited message again when it is pinned or gets a preview, with the old time of edit.
        """
        now, days = self._services.store.clock(), self._services.config.session.retention_days
        floor = discord.utils.snowflake_time(self._cursor.floor).timestamp()
        if not message.edited_at or message.edited_at.timestamp() < max(floor, now - LATEST_ANSWER_SECONDS):
            return False
        # Past that age, the store no longer knows whether it was answered.
        is_forgotten = days and now - message.created_at.timestamp() > days * 86_400
        return not is_forgotten and self._reception.mentions_me(message)

    async def _said_while_bound(self, speech: list[discord.Message], route: Route) -> list[discord.Message]:
        """What people meant for a session whose binding has ended since."""
        binding = await self._services.store.read(bindings.latest_at, route.place) if route.parent else None
        if not binding or binding.ended_at is None:
            return []
        start, end = binding.created_at, binding.ended_at
        return [it for it in speech if start <= it.created_at.timestamp() <= end and not it.author.bot]

    async def _tell_missed(self, messages: list[discord.Message], route: Route) -> None:
        services = self._services
        if missed := [approach for it in messages if (approach := self._reception.of_message(it, route))]:
            await services.store.write(notices.tell_missed, services.config, services.owner, missed)

    async def _tell_unread(self, route: Route, *, was_asked: bool) -> None:
        services, me = self._services, self._client.user
        assert me
        # Named after where the gap begins, so that a start which reads it again does not tell again.
        gap = Approach(f"unread:{route.target}:{self._cursor.floor}", route, str(me.id), me.name, agent_id="")
        await services.store.write(
            notices.tell_unread, services.config, services.owner, gap, was_asked=was_asked
        )

    async def _take_late(self, message: discord.Message, route: Route) -> None:
        """One that fails holds up no other, and is tried again at the next start."""
        try:
            await self._take(message, route)
        except Exception:
            self._cursor.begin(message.id)
            logger.exception("A missed message could not be taken in")
