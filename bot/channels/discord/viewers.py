"""Who can view a server's channels, worked out from roles and overwrites alone."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import discord
from loguru import logger

from bot.core.background import first_of
from bot.runtime.places import give_up_on_guilds
from storage import places
from storage.store import Store


def is_public(channel: discord.abc.GuildChannel) -> bool:
    """Whether every member can read it, history included.

    A category counts only through the overwrites that Discord copies from it to its synced channels.
    """
    everyone = channel.permissions_for(channel.guild.default_role)
    denials = (False in (it.view_channel, it.read_message_history) for it in channel.overwrites.values())
    return everyone.view_channel and everyone.read_message_history and not any(denials)


def permissions_to_read(channel: discord.abc.GuildChannel) -> tuple[str, ...]:
    """Returns discord.py's names of the permissions that reading the channel's history takes."""
    is_voice = isinstance(channel, discord.VoiceChannel | discord.StageChannel)
    return ("view_channel", "read_message_history", *(["connect"] if is_voice else []))


def can_read(member: discord.Member, channel: discord.abc.GuildChannel) -> bool:
    """Whether the member can view the channel and read its history."""
    granted = channel.permissions_for(member)
    return all(getattr(granted, name) for name in permissions_to_read(channel))


class _RoleEffect(NamedTuple):
    """What holding a role does to one permission in one channel."""

    in_server: bool
    overwrite: bool | None


class _Permission:
    """One permission in one channel, for a member whose roles are only supposed."""

    def __init__(self, channel: discord.abc.GuildChannel, name: str) -> None:
        self._flag = discord.Permissions(**{name: True}).value
        self.overwrites = {target.id: getattr(it, name) for target, it in channel.overwrites.items()}
        self._everyone = self.effect_of(channel.guild.default_role)

    def effect_of(self, role: discord.Role) -> _RoleEffect:
        return _RoleEffect(bool(role.permissions.value & self._flag), self.overwrites.get(role.id))

    def is_granted(self, roles: Sequence[_RoleEffect], own_overwrite: bool | None) -> bool:
        """Follows Discord's order: the member's overwrite, their roles', @everyone's, and the server."""
        of_roles = [it.overwrite for it in roles if it.overwrite is not None]
        for decided in (own_overwrite, any(of_roles) if of_roles else None, self._everyone.overwrite):
            if decided is not None:
                return decided
        return any(it.in_server for it in (self._everyone, *roles))


def members_to_check(
    here: discord.abc.GuildChannel, there: discord.abc.GuildChannel, bot_id: int
) -> set[int] | None:
    """Finds out whether everyone who can view `here` can read `there`, without a list of members.

    Returns None if some choice of roles lets a member view `here` and not read `there`. Otherwise it holds
    for everyone but the returned members, who have overwrites of their own: their real roles decide.
    """
    guild = here.guild
    if guild.default_role.permissions.administrator:
        return set()
    roles = [
        role
        for role in guild.roles
        if not (role.is_default() or role.permissions.administrator)
        and not (role.tags and role.tags.bot_id == bot_id)
    ]
    viewing, doubtful = _Permission(here, "view_channel"), set()
    for name in permissions_to_read(there):
        reading = _Permission(there, name)
        no_role = _RoleEffect(in_server=False, overwrite=None)
        kinds = {(no_role, no_role), *((viewing.effect_of(it), reading.effect_of(it)) for it in roles)}
        by_overwrites = defaultdict(set)
        for target in {*viewing.overwrites, *reading.overwrites} - {bot_id}:
            if not guild.get_role(target):
                by_overwrites[viewing.overwrites.get(target), reading.overwrites.get(target)].add(target)
        for own_here, own_there in {(None, None), *by_overwrites}:
            # Two roles are enough for any such member: one lets them in here, and one bars them there.
            if any(
                viewing.is_granted((a[0], b[0]), own_here) and not reading.is_granted((a[1], b[1]), own_there)
                for a, b in combinations_with_replacement(kinds, 2)
            ):
                if own_here is None and own_there is None:
                    return None
                doubtful |= by_overwrites[own_here, own_there]
    return doubtful


class Viewers:
    """Keeps the store in step with one account's view of its servers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ready = asyncio.Event()
        self._reported: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def forget(self) -> None:
        """Call it when a new connection begins: changes before that were not announced."""
        for reported in (self._ready, *self._reported.values()):
            reported.clear()

    def report(self, guild: discord.Guild) -> None:
        """Takes effect before any transaction that is queued after this call."""
        if not guild.unavailable:
            public = [str(channel.id) for channel in guild.channels if is_public(channel)]
            if not (public or self._reported[guild.id].is_set()):
                logger.warning(
                    "@everyone can view no channel of the server {}. So each channel there has a folder of "
                    "its own, and none can write a shared one. See docs/files.md.",
                    guild.id,
                )
            self._store.write(places.note_public_channels, str(guild.id), public)
            self._reported[guild.id].set()

    def report_if_new(self, guild: discord.Guild) -> None:
        """discord.py can hand over a server's first message before it announces the server."""
        if not self._reported[guild.id].is_set():
            self.report(guild)

    def report_all_arrived(self, sender: str, guilds: Iterable[discord.Guild]) -> None:
        self._store.write(give_up_on_guilds, sender, {str(guild.id) for guild in guilds})
        self._ready.set()

    async def wait_for(self, guild: str) -> None:
        """Returns once `config.places` has what this connection can say of the server."""
        if not (reported := self._reported[int(guild)]).is_set():
            await first_of(reported.wait(), self._ready.wait())
        await self._store.write(lambda _: None)  # behind the report
