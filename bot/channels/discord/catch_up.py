"""Reads what was said while there was no gateway session, since Discord replays none of it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

import discord
from loguru import logger

from bot.channels.discord import access, reading
from bot.channels.discord.cursor import Cursor
from bot.channels.discord.reading import Reader
from bot.channels.discord.reception import Reception
from bot.commands.desk import Desk
from bot.config.channels import Speaker
from bot.config.schema.ids import ANY
from bot.core.routes import DISCORD, Route, decode_route
from bot.runtime.services import Services
from storage import bindings, direct_channels, sessions

PAGE, MOST_PAGES = 100, 5
DM_READERS = 8
MAX_RANKED_SESSIONS = 500
MAX_DMS_OPENED = 25  # for each gateway session: Discord may block a bot that opens many at once
SOONEST_ARCHIVED_SECONDS = 3600  # the shortest quiet after which Discord archives a thread by itself

Deal = Callable[[list[discord.Message], Route, bool], Awaitable[None]]  # True if older ones went unread


class CatchUp:
    """The catch-up of one gateway session. Places that are known to have news are read before all others."""

    def __init__(
        self,
        client: discord.Client,
        services: Services,
        reception: Reception,
        desk: Desk,
        reader: Reader,
        cursor: Cursor,
        deal: Deal,
    ) -> None:
        self._client = client
        self._services = services
        self._reception = reception
        self._desk = desk
        self._reader = reader
        self._cursor = cursor
        self._deal = deal
        self._arrivals = {guild.id: asyncio.Event() for guild in client.guilds}
        self._with_news: dict[int, list[reading.Place]] = {}
        self._were_active: dict[int, discord.Thread] = {}
        for guild in client.guilds:
            if not guild.unavailable:
                self.stop_waiting_for(guild)
        cursor.has_gap = True
        self._is_first_session, cursor.is_new = cursor.is_new, False

    def stop_waiting_for(self, guild: discord.Guild) -> None:
        if (arrival := self._arrivals.get(guild.id)) and not arrival.is_set():
            # Looked at now, before live messages make every busy channel seem to have some.
            self._with_news[guild.id] = list(filter(self._has_news, reading.places_in(guild)))
            self._were_active |= {thread.id: thread for thread in guild.threads}
            arrival.set()

    async def run(self) -> None:
        store, since = self._services.store, discord.utils.snowflake_time(self._cursor.floor).timestamp()
        bound = self._own([binding.route for binding in await store.read(bindings.open_since, since)])
        async with asyncio.TaskGroup() as group:
            for guild_id in self._arrivals:
                group.create_task(
                    self._read_guild(guild_id, [it for it in bound if it.guild == str(guild_id)])
                )
            if self._services.config.account(self._reception.account).dm_policy != "disabled":
                group.create_task(self._read_dms(bound))
        self._cursor.has_gap = False
        self._cursor.save()

    def _own(self, stored: list[str]) -> list[Route]:
        sender = f"discord:{self._reception.account}"
        return list({it.target: it for it in map(decode_route, stored) if it.sender == sender}.values())

    async def _read_dms(self, bound: list[Route]) -> None:
        """Nothing tells which DMs have news, so all are read, the likeliest first, at the lower priority."""
        store, account = self._services.store, self._reception.account
        listed = await store.read(direct_channels.of_people, account, self._listed_people())
        unopened = [user_id for user_id, channel_id in listed.items() if not channel_id]
        active = await store.read(sessions.active_since, 0, None, MAX_RANKED_SESSIONS)
        recent = self._own([it.last_route for it in active if it.last_route])
        rank = {route.target: number for number, route in enumerate(recent)}
        known = self._own(await store.read(direct_channels.routes))
        dms = [it.target for it in (*bound, *known) if it.is_direct]
        dms.sort(key=lambda channel_id: rank.get(channel_id, len(rank)))
        read: set[str] = set()

        async def read_once(channel_id: str | None) -> None:
            if channel_id and channel_id not in read:
                read.add(channel_id)
                place = self._client.get_partial_messageable(int(channel_id))
                await self._read(place, self._reception.route(place), may_wait=True)

        async def read_from(queue: Iterator[str | None]) -> None:
            for channel_id in queue:
                await read_once(channel_id)

        # A few at a time, or they would fill the queue before a server's archived threads can join it.
        queue = iter([*listed.values(), *dms])
        async with asyncio.TaskGroup() as group:
            for _ in range(DM_READERS):
                group.create_task(read_from(queue))
            for user_id in () if self._is_first_session else unopened[:MAX_DMS_OPENED]:
                group.create_task(read_once(await self._open_dm(user_id)))

    def _listed_people(self) -> list[str]:
        """Return the owners, those in `allowFrom` and the paired, as far as they may send DMs."""
        config, account = self._services.config, self._reception.account
        owners = sorted(owner.partition(":")[2] for owner in config.owners)
        paired = {user_id for name, user_id in self._services.paired_since if name == account}
        dm = Route.direct(DISCORD, account, "")
        return [
            it
            for it in (*owners, *config.account(account).allow_from, *sorted(paired))
            if it != ANY and not access.refusal(config, dm, Speaker(it, is_paired=it in paired))
        ]

    async def _open_dm(self, user_id: str) -> str | None:
        """Return the id of the DM with a person, and store it. The person is not notified."""

        async def request() -> str | None:
            try:
                return str((await self._client.create_dm(discord.Object(user_id))).id)
            except discord.HTTPException as error:
                if error.status not in (400, 403, 404):
                    raise
                logger.warning("The DM with {} cannot be checked for missed messages: {}", user_id, error)
                return None

        if channel_id := await self._reader.unhurried(request):
            self._services.store.write(
                direct_channels.note_person, self._reception.account, user_id, channel_id
            )
        return channel_id

    async def _read_guild(self, guild_id: int, bound: list[Route]) -> None:
        await self._arrivals[guild_id].wait()
        if not (guild := self._client.get_guild(guild_id)):
            return
        uncached = defaultdict(list)
        since = discord.utils.snowflake_time(self._cursor.floor).timestamp()
        is_long_gap = self._services.store.clock() - since > SOONEST_ARCHIVED_SECONDS
        covered = {*self._were_active, *(int(it.target) for it in bound)}
        async with asyncio.TaskGroup() as group:
            for place in self._with_news.pop(guild_id):
                group.create_task(self._read(place, self._reception.route(place)))
            for route in bound:
                if not (thread := self._were_active.get(int(route.target))):
                    uncached[route.parent].append(route)
                elif thread.locked:
                    group.create_task(self._desk.thread_lost(route.sender, route.target))
            for parent_id, routes in uncached.items():
                group.create_task(self._check_threads(guild.get_channel(int(parent_id or 0)), routes))
            for parent in guild.channels if is_long_gap else ():
                if isinstance(parent, reading.Parent) and self._reception.attends(parent):
                    group.create_task(self._read_archived(parent, since, covered))

    async def _read_archived(self, parent: reading.Parent, since: float, covered: set[int]) -> None:
        """The public threads that were archived during the gap."""
        last = None
        with suppress(discord.NotFound, discord.Forbidden):
            for _ in range(MOST_PAGES):
                page = await self._reader.unhurried(partial(reading.archived_before, parent, last, PAGE))
                for thread in page:
                    if thread.id not in covered and not thread.locked and self._has_news(thread):
                        await self._read(thread, self._reception.route(thread))
                if len(page) < PAGE or (last := page[-1]).archive_timestamp.timestamp() < since:
                    break

    async def _check_threads(self, parent: object, routes: list[Route]) -> None:
        """An archived thread is not in the cache, and looks no different there from a deleted one."""
        listed = await self._among_archived(parent, {int(it.target) for it in routes if not it.private})
        async with asyncio.TaskGroup() as group:
            for route in routes:
                group.create_task(self._check_thread(route, listed.get(int(route.target))))

    async def _among_archived(self, parent: object, wanted: set[int]) -> dict[int, discord.Thread]:
        """Reads a channel's list for as long as that saves requests."""
        found: dict[int, discord.Thread] = {}
        last = None
        with suppress(discord.NotFound, discord.Forbidden):
            while isinstance(parent, reading.Parent) and len(wanted) > len(found) + 1:
                page = await self._reader.unhurried(partial(reading.archived_before, parent, last, PAGE))
                found |= (new := {it.id: it for it in page if it.id in wanted and it.id not in found})
                if len(page) < PAGE or not new:
                    break
                last = page[-1]
        return found

    async def _check_thread(self, route: Route, thread: object) -> None:
        try:
            thread = thread or await self._reader.unhurried(
                partial(self._client.fetch_channel, int(route.target))
            )
        except discord.Forbidden:
            return
        except discord.NotFound:
            thread = None
        if not isinstance(thread, discord.Thread) or thread.locked:
            await self._desk.thread_lost(route.sender, route.target)
        elif self._has_news(thread):
            await self._read(thread, self._reception.route(thread))

    def _has_news(self, place: reading.Place) -> bool:
        return (place.last_message_id or 0) > self._cursor.floor and self._reception.attends(place)

    async def _read(self, place: discord.abc.Messageable, route: Route, *, may_wait: bool = False) -> None:
        floor = self._cursor.floor
        found: list[discord.Message] = []
        is_cut = False
        with suppress(discord.NotFound, discord.Forbidden):
            for _ in range(MOST_PAGES):
                oldest = found[-1] if found else None
                # A full page is news, so the next one does not wait.
                ask = self._reader.unhurried if may_wait and not found else self._reader.paced
                found += (page := await ask(partial(reading.page_before, place, oldest, PAGE)))
                if len(page) < PAGE or page[-1].id <= floor:
                    break
            else:
                is_cut = True
        if not found and isinstance(place, reading.Place):
            _warn_if_unreadable(place)
        await self._deal(found[::-1], route, is_cut)


def _warn_if_unreadable(place: reading.Place) -> None:
    """Discord answers with an empty history, and no error."""
    if not place.permissions_for(place.guild.me).read_message_history:
        logger.warning("What was missed in {} cannot be read without Read Message History.", place.id)
