"""Who is heard. One check, from memory, guards messages, commands, autocomplete and buttons."""

from bot.config.channels import Speaker
from bot.config.config import Config
from bot.config.schema.discord import Guild
from bot.config.schema.ids import ANY
from bot.core.routes import Route, asker_on


def refusal(config: Config, route: Route, speaker: Speaker) -> str | None:
    """None if the speaker is heard here. Otherwise the rule, and the change that would admit them."""
    if not config.account(route.account).enabled:
        return f"the account is off; set {config.key_of(route.account, 'enabled')} to true"
    is_owner = asker_on(route.channel, speaker.id) in config.owners
    if route.is_direct:
        return _dm_refusal(config, route, speaker, is_owner)
    return _place_refusal(config, route, speaker.id, is_owner) or _member_refusal(config, route, speaker)


def command_refusal(config: Config, user_id: str) -> str | None:
    """For somebody who is heard."""
    if user_id in config.commands.allow_from:
        return None
    return f'they may not use commands; add "{user_id}" to commands.allowFrom'


def hears_anyone(config: Config, route: Route) -> bool:
    if route.is_direct:
        return config.account(route.account).dm_policy != "disabled"
    return not _place_refusal(config, route, "", is_owner=True)


def needs_mention(config: Config, route: Route) -> bool:
    guild, channel = config.account(route.account).rules_for(route)
    if channel and channel.require_mention is not None:
        return channel.require_mention
    return guild.require_mention if guild else not route.is_direct


def ignores_other_mentions(config: Config, route: Route) -> bool:
    guild, channel = config.account(route.account).rules_for(route)
    if channel and channel.ignore_other_mentions is not None:
        return channel.ignore_other_mentions
    return bool(guild and guild.ignore_other_mentions)


def opens_threads(config: Config, route: Route) -> bool:
    guild, channel = config.account(route.account).rules_for(route)
    if channel and channel.auto_thread is not None:
        return channel.auto_thread
    return bool(guild and guild.auto_thread)


def roles_matter(config: Config, route: Route) -> bool:
    rules = config.account(route.account).rules_for(route)
    return any(rule and rule.roles for rule in rules) or any(it.match.roles for it in config.bindings)


def _dm_refusal(config: Config, route: Route, speaker: Speaker, is_owner: bool) -> str | None:
    settings = config.account(route.account)
    if settings.dm_policy == "disabled":
        return f'DMs are off; set {config.key_of(route.account, "dm_policy")} to "allowlist"'
    listed = ANY in settings.allow_from or speaker.id in settings.allow_from
    paired = speaker.is_paired and settings.dm_policy == "pairing"
    if listed or paired or settings.dm_policy == "open" or (is_owner and not settings.allow_from):
        return None
    return f'they may not send DMs; add "{speaker.id}" to {config.key_of(route.account, "allow_from")}'


def _place_refusal(config: Config, route: Route, user_id: str, is_owner: bool) -> str | None:
    settings = config.account(route.account)
    if settings.group_policy == "disabled":
        return f'servers are off; set {config.key_of(route.account, "group_policy")} to "allowlist"'
    guild, channel = settings.rules_for(route)
    if not guild:
        if settings.is_open_to_any_server or (is_owner and not settings.guilds):
            return None
        key = config.key_of(route.account, "guilds")
        return f'the server is not listed; add "{route.guild}": {{users: ["{user_id}"]}} to {key}'
    if guild.channels and not (channel and channel.enabled):
        key, channel_id = _guild_key(config, route), _channel_id(guild, route)
        return f'the channel is not enabled; add "{channel_id}": {{enabled: true}} to {key}.channels'
    return None


def _member_refusal(config: Config, route: Route, speaker: Speaker) -> str | None:
    guild, channel = config.account(route.account).rules_for(route)
    if not guild:
        return None
    users, roles, below = guild.users, guild.roles, ""
    if channel and (channel.users or channel.roles):
        users, roles, below = (
            channel.users or (),
            channel.roles or (),
            f".channels.{_channel_id(guild, route)}",
        )
    if not (users or roles) or {ANY, speaker.id} & set(users) or {ANY, *speaker.roles} & set(roles):
        return None
    return f'they are not listed; add "{speaker.id}" to {_guild_key(config, route)}{below}.users'


def _guild_key(config: Config, route: Route) -> str:
    listed = route.guild in config.account(route.account).guilds
    return f"{config.key_of(route.account, 'guilds')}.{route.guild if listed else ANY}"


def _channel_id(guild: Guild, route: Route) -> str:
    return route.target if route.target in guild.channels else route.parent or route.target
