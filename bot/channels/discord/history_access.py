"""Decides which places may be read for a group of readers, from what Discord says at that moment.

It uses only the REST API, so it works alike in the gateway, on a worker and in an embedded run.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import discord

from bot.channels.discord import access, viewers
from bot.config.config import Config
from bot.config.schema.ids import ANY
from bot.core.channel_history import Readers
from bot.core.errors import Refused, UserError
from bot.core.markdown import shorten
from bot.core.routes import DISCORD, Route, asker_on
from bot.core.targets import Target, parse_target

T = TypeVar("T")
Channel = discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.ForumChannel
Place = Channel | discord.Thread | discord.DMChannel

MAX_SERVERS = 10  # that one call looks through
MAX_MEMBER_LOOKUPS = 50  # for each server in one call

NOT_READABLE = (
    "There is no such place that may be read from here. The asker, and everyone who can see this "
    "conversation, must be able to read it, and the bot must be allowed there. A restricted place can be "
    "asked about in that place or in a DM. An archived thread needs its link or id."
)


class Request(Protocol):
    """Makes one request to Discord, when its turn has come."""

    async def __call__(self, request: Callable[[], Awaitable[T]], /) -> T: ...


@dataclass(slots=True)
class Server:
    """A server that the asker is in, as fetched for one call."""

    guild: discord.Guild
    channels: dict[int, Channel]
    members: dict[int, discord.Member | None] = field(default_factory=dict)
    verdicts: dict[int, bool] = field(default_factory=dict)  # whether the readers may read a place
    active_threads: list[discord.Thread] | None = None

    def channel_of(self, place: Channel | discord.Thread) -> Channel | None:
        """Returns the channel whose permissions hold for the place."""
        return self.channels.get(place.parent_id if isinstance(place, discord.Thread) else place.id)


class Found(NamedTuple):
    """A place that may be read. A DM has no server."""

    place: Place
    server: Server | None


class HistoryAccess:
    """Answers for one call. Whatever it cannot find out counts as a refusal."""

    def __init__(self, client: discord.Client, request: Request, config: Config, readers: Readers) -> None:
        assert client.user
        self._client, self._bot_id = client, client.user.id
        self._request = request
        self._config = config
        self._readers = readers
        self._people = set(map(int, readers.people))  # who read along in a DM
        self._seen_in: list[Channel | discord.Thread] = []
        self._servers: dict[int, Server | None] = {}

    async def load(self) -> None:
        """Looks up the places where the answer is seen. Call it first."""
        server = await self._server(int(self._readers.guild)) if self._readers.guild else None
        for channel_id in map(int, self._readers.channels):
            place = (server and server.channels.get(channel_id)) or await self._fetch_place(channel_id)
            if isinstance(place, Channel | discord.Thread):
                self._seen_in.append(place)
            elif place and place.recipient:
                self._people.add(place.recipient.id)
            else:
                raise Refused("Discord does not say who can see this conversation, so nothing is read.")

    @property
    def allows_age_restricted(self) -> bool:
        """Discord does not tell a bot anyone's age, so such text stays behind an age gate."""
        servers = (self._servers.get(it.guild.id) for it in self._seen_in)
        channels = (
            server and server.channel_of(it) for server, it in zip(servers, self._seen_in, strict=True)
        )
        return not self._people and all(it and it.nsfw for it in channels)

    async def find(self, written: str, guild_id: str = "") -> Found:
        """Returns the place that a target names, if the readers and the bot may read it."""
        kind, value = parse_target(written) or Target("name", written)
        if kind == "user":
            return await self._direct(int(value))
        if kind == "channel":
            found = await self._by_id(int(value))
        else:
            found = await self._by_name(value.casefold(), guild_id)
        if found.server and not isinstance(found.place, discord.DMChannel):
            await self._require_bot_can_read(found.server, found.place)
        return found

    async def servers(self, guild_id: str = "") -> list[Server]:
        """Returns the servers in which anything may be read, or just the given one."""
        ids = [it.guild.id for it in self._seen_in[:1]] or await self._shared_server_ids(guild_id)
        found = [await self._server(it) for it in ids if guild_id in ("", str(it))]
        if not (servers := list(filter(None, found))):
            raise Refused(NOT_READABLE)
        return servers

    async def may_read(self, server: Server, place: Channel | discord.Thread) -> bool:
        """Whether the config lets the bot in, and all the readers can read the place."""
        if not (channel := server.channel_of(place)) or not self._is_enabled(server.guild.id, place):
            return False
        if channel.id not in server.verdicts:
            server.verdicts[channel.id] = await self._all_can_read(server, channel)
        if not server.verdicts[channel.id]:
            return False
        if not (isinstance(place, discord.Thread) and place.is_private()):
            return True
        if place.id not in server.verdicts:
            server.verdicts[place.id] = await self._all_are_in(server, channel, place)
        return server.verdicts[place.id]

    async def active_threads(self, server: Server) -> list[discord.Thread]:
        """Returns all that the bot can see, whether or not they may be read."""
        if server.active_threads is None:
            server.active_threads = await self._request(server.guild.active_threads)
        return server.active_threads

    async def _by_id(self, channel_id: int) -> Found:
        known = (it.channels.get(channel_id) for it in self._servers.values() if it)
        place = next(filter(None, known), None) or await self._fetch_place(channel_id)
        if isinstance(place, discord.DMChannel) and place.recipient:
            return await self._direct(place.recipient.id)
        if not isinstance(place, Channel | discord.Thread):
            raise Refused(NOT_READABLE)
        if not (server := await self._server(place.guild.id)) or not await self.may_read(server, place):
            raise Refused(NOT_READABLE)
        place.guild = server.guild  # which has the roles that messages mention
        return Found(place, server)

    async def _by_name(self, name: str, guild_id: str) -> Found:
        """Hidden places are dropped first, so that they cannot make a name ambiguous."""
        servers, found = await self.servers(guild_id), []
        for server in servers:
            found += await self._readable_named(server, server.channels.values(), name)
        for server in () if found else servers:
            found += await self._readable_named(server, await self.active_threads(server), name)
        if len(found) > 1:
            choices = (
                f"channel:{it.place.id} in {shorten(it.server.guild.name, 50)}"
                for it in found[:10]
                if it.server
            )
            raise UserError(f"Several places have that name. Give one as target: {'; '.join(choices)}.")
        if not found:
            raise Refused(NOT_READABLE)
        return found[0]

    async def _readable_named(
        self, server: Server, places: Iterable[Channel | discord.Thread], name: str
    ) -> list[Found]:
        named = [it for it in places if it.name.casefold() == name]
        return [Found(it, server) for it in named if await self.may_read(server, it)]

    async def _direct(self, user_id: int) -> Found:
        if self._seen_in or self._people != {user_id} or self._readers.asker not in ("", str(user_id)):
            raise Refused(NOT_READABLE)
        return Found(await self._request(partial(self._client.create_dm, discord.Object(user_id))), None)

    async def _all_can_read(self, server: Server, channel: Channel) -> bool:
        if channel.nsfw and not self.allows_age_restricted:
            return False
        for member in await self._named_readers(server):
            if not (member and viewers.can_read(member, channel)):
                return False
        for place in self._seen_in:
            # Listing a private thread's members needs a privileged intent, so its channel's viewers count.
            here = server.channel_of(place) if place.guild.id == server.guild.id else None
            if not (here and await self._viewers_can_read(server, here, channel)):
                return False
        return True

    async def _viewers_can_read(self, server: Server, here: Channel, there: Channel) -> bool:
        doubtful = await asyncio.to_thread(viewers.members_to_check, here, there, self._bot_id)
        if doubtful is None or len(doubtful | server.members.keys()) > MAX_MEMBER_LOOKUPS:
            return False
        for user_id in doubtful:
            member = await self._member(server, user_id)
            if member and here.permissions_for(member).view_channel and not viewers.can_read(member, there):
                return False
        return True

    async def _all_are_in(self, server: Server, channel: Channel, thread: discord.Thread) -> bool:
        if any(place.id != thread.id for place in self._seen_in):
            return False
        for member in await self._named_readers(server):
            if not member:
                return False
            if channel.permissions_for(member).manage_threads:
                continue
            if await self._if_there(partial(thread.fetch_member, member.id)) is None:
                return False
        return True

    async def _require_bot_can_read(self, server: Server, place: Channel | discord.Thread) -> None:
        """Without Read Message History, Discord answers with no messages and no error."""
        channel, me = server.channel_of(place), await self._member(server, self._bot_id)
        if not (channel and me):
            raise Refused(NOT_READABLE)
        granted = channel.permissions_for(me)
        if lacking := [it for it in viewers.permissions_to_read(channel) if not getattr(granted, it)]:
            names = " and ".join(it.replace("_", " ").title() for it in lacking)
            raise UserError(f"The bot lacks {names} there. An admin of the server can grant that.")

    def _is_enabled(self, guild_id: int, place: Channel | discord.Thread) -> bool:
        route = Route(DISCORD, self._readers.account, str(place.id), kind="channel", guild=str(guild_id))
        if isinstance(place, discord.Thread):
            route = replace(route, kind="thread", parent=str(place.parent_id))
        return self._is_listed(guild_id) and access.hears_anyone(self._config, route)

    def _is_listed(self, guild_id: int) -> bool:
        """While the config lists no server, all are open to owners alone."""
        config, (account, asker) = self._config, (self._readers.account, self._readers.asker)
        settings = config.account(account)
        if settings.guilds:
            return str(guild_id) in settings.guilds or ANY in settings.guilds
        return settings.is_open_to_any_server or not asker or config.is_owner(asker_on(DISCORD, asker))

    async def _shared_server_ids(self, guild_id: str) -> list[int]:
        if guild_id:
            return [int(guild_id)]

        async def list_guilds() -> list[int]:
            return [it.id async for it in self._client.fetch_guilds(limit=None, with_counts=False)]

        if len(ids := list(filter(self._is_listed, await self._request(list_guilds)))) > MAX_SERVERS:
            raise UserError("The bot is in too many servers to look through. Give a link, an id or guildId.")
        return ids

    async def _server(self, guild_id: int) -> Server | None:
        if guild_id not in self._servers:
            self._servers[guild_id] = (
                await self._fetch_server(guild_id) if self._is_listed(guild_id) else None
            )
        return self._servers[guild_id]

    async def _fetch_server(self, guild_id: int) -> Server | None:
        if not (
            guild := await self._if_there(partial(self._client.fetch_guild, guild_id, with_counts=False))
        ):
            return None
        server = Server(guild, {})
        if not all(await self._named_readers(server)):
            return None
        server.channels = {
            it.id: it for it in await self._request(guild.fetch_channels) if isinstance(it, Channel)
        }
        return server

    async def _named_readers(self, server: Server) -> list[discord.Member | None]:
        ids = {*self._people, *([int(self._readers.asker)] if self._readers.asker else [])}
        return [await self._member(server, it) for it in ids]

    async def _member(self, server: Server, user_id: int) -> discord.Member | None:
        """Returns None only if Discord says that they are not in the server."""
        if user_id not in server.members:
            try:
                server.members[user_id] = await self._request(partial(server.guild.fetch_member, user_id))
            except discord.NotFound:
                server.members[user_id] = None
        return server.members[user_id]

    async def _fetch_place(self, channel_id: int) -> Place | None:
        place = await self._if_there(partial(self._client.fetch_channel, channel_id))
        return place if isinstance(place, Place) else None

    async def _if_there(self, request: Callable[[], Awaitable[T]]) -> T | None:
        try:
            return await self._request(request)
        except (discord.NotFound, discord.Forbidden):
            return None
