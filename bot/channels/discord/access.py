"""Who is heard. One check, from memory, guards messages, commands, autocomplete and buttons."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.config.config import Config
from bot.config.schema.discord import Discord
from bot.config.schema.ids import ANY
from bot.core.routes import Route, asker_on

_KEY = "channels.discord"


@dataclass(frozen=True, slots=True)
class Speaker:
    id: str
    roles: Collection[str] = ()


def refusal(config: Config, route: Route, speaker: Speaker) -> str | None:
    """None if the speaker is heard here. Otherwise the rule, and the change that would admit them."""
    settings, is_owner = config.channels.discord, asker_on(route.channel, speaker.id) in config.owners
    if route.is_direct:
        return _dm_refusal(settings, speaker, is_owner)
    return _server_refusal(settings, route, speaker, is_owner)


def needs_mention(config: Config, route: Route) -> bool:
    guild, channel = config.channels.discord.rules_for(route)
    if channel and channel.require_mention is not None:
        return channel.require_mention
    return guild.require_mention if guild else not route.is_direct


def _dm_refusal(settings: Discord, speaker: Speaker, is_owner: bool) -> str | None:
    if settings.dm_policy == "disabled":
        return f'DMs are off; set {_KEY}.dmPolicy to "allowlist"'
    listed = ANY in settings.allow_from or speaker.id in settings.allow_from
    if listed or settings.dm_policy == "open" or (is_owner and not settings.allow_from):
        return None
    return f'they may not send DMs; add "{speaker.id}" to {_KEY}.allowFrom'


def _server_refusal(settings: Discord, route: Route, speaker: Speaker, is_owner: bool) -> str | None:
    if settings.group_policy == "disabled":
        return f'servers are off; set {_KEY}.groupPolicy to "allowlist"'
    guild, channel = settings.rules_for(route)
    if not guild:
        if settings.group_policy == "open" or (is_owner and not settings.guilds):
            return None
        return f'the server is not listed; add "{route.guild}": {{users: ["{speaker.id}"]}} to {_KEY}.guilds'
    key = f"{_KEY}.guilds.{route.guild if route.guild in settings.guilds else ANY}"
    channel_id = route.target if route.target in guild.channels else route.parent or route.target
    if guild.channels and not (channel and channel.enabled):
        return f'the channel is not enabled; add "{channel_id}": {{enabled: true}} to {key}.channels'
    users, roles = guild.users, guild.roles
    if channel and (channel.users or channel.roles):
        users, roles, key = channel.users or (), channel.roles or (), f"{key}.channels.{channel_id}"
    if not (users or roles) or {ANY, speaker.id} & set(users) or {ANY, *speaker.roles} & set(roles):
        return None
    return f'they are not listed; add "{speaker.id}" to {key}.users'
