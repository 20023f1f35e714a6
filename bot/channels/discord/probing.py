"""What Discord says of a bot, asked over REST alone, which uses up none of the day's logins."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import discord

from bot.channels.discord.application import PORTAL, owners_of
from bot.channels.discord.reading import NETWORK_FAULTS, describe_fault
from bot.channels.discord.refusals import permission_name
from bot.core.errors import UserError

PATIENCE_SECONDS = 30
PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    embed_links=True,
    attach_files=True,
    read_message_history=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)
# Asked for too, but their lack is no fault: `ackReaction`, and reading the chat of a voice channel.
OPTIONAL_PERMISSIONS = discord.Permissions(add_reactions=True, use_external_emojis=True, connect=True)


class TokenRefused(UserError):
    def __init__(self) -> None:
        super().__init__("Discord refused the bot token.")


@dataclass(frozen=True, slots=True)
class Login:
    """What it takes to reach Discord as a bot."""

    token: str = field(repr=False)
    proxy: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Application:
    id: int
    name: str
    reads_content: bool
    owners: dict[str, str]  # names by id
    servers: dict[str, str]
    has_interactions_endpoint: bool

    @property
    def bot_page(self) -> str:
        return f"{PORTAL}/{self.id}/bot"

    @property
    def invite_link(self) -> str:
        return discord.utils.oauth_url(self.id, permissions=PERMISSIONS | OPTIONAL_PERMISSIONS)


@dataclass(frozen=True, slots=True)
class Place:
    id: str
    name: str | None  # None if the bot cannot find it
    lacks: tuple[str, ...] = ()  # permissions, as Discord's settings name them
    is_hidden: bool = False  # it exists, but Discord tells a bot without View Channel nothing more


async def application(login: Login) -> Application:
    async with _asking(login) as client:
        assert client.application
        assert client.user
        flags = client.application.flags
        return Application(
            id=client.application.id,
            name=client.user.name,
            reads_content=flags.gateway_message_content or flags.gateway_message_content_limited,
            owners={str(user.id): user.name for user in owners_of(client.application)},
            servers={str(guild.id): guild.name async for guild in client.fetch_guilds(limit=None)},
            has_interactions_endpoint=bool(client.application.interactions_endpoint_url),
        )


async def user_name(login: Login, user_id: str) -> str | None:
    async with _asking(login) as client:
        try:
            return (await client.fetch_user(int(user_id))).name
        except discord.NotFound:
            return None


async def server_owner(login: Login, server_id: str) -> discord.User:
    async with _asking(login) as client:
        guild = await client.fetch_guild(int(server_id))
        assert guild.owner_id
        return await client.fetch_user(guild.owner_id)


async def places(login: Login, server_id: str, channel_ids: Collection[str]) -> list[Place]:
    """Describe these channels of a server, or without any, all that hold messages and are not hidden."""
    async with _asking(login) as client:
        assert client.user
        guild = await client.fetch_guild(int(server_id))
        me = await guild.fetch_member(client.user.id)
        channels = {str(channel.id): channel for channel in await guild.fetch_channels()}
        talkative = [
            key for key, it in channels.items() if isinstance(it, discord.TextChannel | discord.ForumChannel)
        ]
        found = []
        for wanted in channel_ids or talkative:
            try:
                channel = channels.get(wanted) or channels.get(await _parent_of(client, wanted))
            except discord.Forbidden:
                found.append(Place(wanted, None, is_hidden=True))
                continue
            found.append(Place(wanted, channel.name, _lacks(channel, me)) if channel else Place(wanted, None))
        return found


async def _parent_of(client: discord.Client, thread_id: str) -> str:
    try:
        thread = await client.fetch_channel(int(thread_id))
    except discord.NotFound:
        return ""
    return str(thread.parent_id) if isinstance(thread, discord.Thread) else ""


def _lacks(channel: discord.abc.GuildChannel, me: discord.Member) -> tuple[str, ...]:
    held = channel.permissions_for(me)
    lacking = (
        [name for name, lacks in PERMISSIONS & ~held if lacks] if held.view_channel else ["view_channel"]
    )
    if not isinstance(channel, discord.TextChannel):  # a forum's posts need only Send Messages
        lacking = [name for name in lacking if name != "create_public_threads"]
    return tuple(map(permission_name, lacking))


@asynccontextmanager
async def _asking(login: Login) -> AsyncIterator[discord.Client]:
    if not (login.token.isascii() and login.token.isprintable()):  # aiohttp's complaint would quote it
        raise TokenRefused
    try:
        async with (
            discord.Client(intents=discord.Intents.none(), proxy=login.proxy) as client,
            asyncio.timeout(PATIENCE_SECONDS),
        ):
            await client.login(login.token)
            yield client
    except discord.LoginFailure:
        raise TokenRefused from None
    except NETWORK_FAULTS as error:
        way = " through the proxy" if login.proxy else ""
        raise UserError(f"Discord could not be asked{way} ({describe_fault(error)}).") from None
