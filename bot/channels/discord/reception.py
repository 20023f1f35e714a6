"""Decides, from memory, whether something on Discord is meant for the bot and from somebody who is heard."""

from contextlib import suppress
from typing import cast

import discord
from loguru import logger

from bot.channels.discord import access, message_text, reading
from bot.channels.discord.viewers import Viewers, is_public
from bot.config.channels import Speaker
from bot.core.regexes import Pattern
from bot.core.routes import DISCORD, Route, asker_on
from bot.core.targets import Target, parse_target
from bot.runtime.inbox import Approach
from bot.runtime.services import Services

Person = discord.User | discord.Member


class Reception:
    def __init__(self, client: discord.Client, services: Services, account: str) -> None:
        self.account = account
        self._client = client
        self._services = services
        self.viewers = Viewers(services.store)
        self.late: set[int] = set()  # the messages from the history that are being looked at

    def is_speech(self, message: discord.Message) -> bool:
        """Notices are not, nor is anything from this bot or from bots that are ignored."""
        ignored = message.author.bot and not self._services.config.account(self.account).allow_bots
        return (
            message.type in message_text.SPOKEN_TYPES and message.author != self._client.user and not ignored
        )

    def is_addressed(self, message: discord.Message, route: Route) -> bool:
        if message.author.bot and self._services.config.account(self.account).allow_bots == "mentions":
            return self.mentions_me(message)
        if self.needs_mention(message, route):
            return self.mentions_me(message)
        return not self.is_for_others(message, route)

    def is_for_others(self, message: discord.Message, route: Route) -> bool:
        names_anyone = bool(message.mentions or message.role_mentions)
        is_ignored = names_anyone and access.ignores_other_mentions(self._services.config, route)
        return is_ignored and not self.mentions_me(message)

    def needs_mention(self, message: discord.Message, route: Route) -> bool:
        config, place, me = self._services.config, message.channel, self._client.user
        is_bound = self._held(self._services.bound_since.get(route.place), message)
        is_my_thread = isinstance(place, discord.Thread) and me is not None and place.owner_id == me.id
        is_auto_thread = is_my_thread and access.opens_threads(config, route)
        return access.needs_mention(config, route) and not (is_bound or is_auto_thread)

    def mentions_me(self, message: discord.Message) -> bool:
        original = message_text.referenced(message)
        return (
            self._client.user in message.mentions
            or (message.guild is not None and message.guild.self_role in message.role_mentions)
            or (original is not None and original.author == self._client.user)
            or self._fits_a_pattern(message)
        )

    def fits_any_agents_pattern(self, message: discord.Message) -> bool:
        return any(_fits(it, message) for it in self._services.config.mention_patterns.values())

    def hears(self, message: discord.Message, route: Route) -> bool:
        return not access.refusal(self._services.config, route, self._speaker(message.author, message))

    def of_message(
        self, message: discord.Message, route: Route, *, is_command: bool = False
    ) -> Approach | None:
        speaker = self._speaker(message.author, message)
        return self._admit(message.id, route, message.author, speaker, is_command)

    def of_interaction(
        self, interaction: discord.Interaction, *, invited: bool = False, is_command: bool = True
    ) -> Approach | None:
        """`invited` is for a button that is meant for this person, who need not be heard there otherwise."""
        if interaction.channel is None:
            return None
        user, route = interaction.user, self.route(interaction.channel)
        if invited:
            agent_id = self._services.config.default_agent.id
            return Approach(
                str(interaction.id), route, str(user.id), user.display_name, agent_id, is_invited=True
            )
        return self._admit(interaction.id, route, user, self._speaker(user), is_command)

    def locate(self, written: str) -> Route | None:
        """Only reads caches, so another thread may call it."""
        kind, value = parse_target(written) or Target("name", written.strip())
        if kind == "user":
            route = Route.to_person(asker_on(DISCORD, value), self.account)
            speaker = Speaker(value, is_paired=(self.account, value) in self._services.paired_since)
            return None if access.refusal(self._services.config, route, speaker) else route
        if kind == "channel":
            places = [self._client.get_channel(int(value))]
        else:
            everywhere = (place for guild in self._client.guilds for place in reading.places_in(guild))
            places = [place for place in everywhere if place.name.casefold() == value.casefold()]
        routes = [self.route(it) for it in places if isinstance(it, reading.Place) and self.attends(it)]
        return routes[0] if len(routes) == 1 else None

    async def resolve(self, target: Target) -> Route | None:
        client = self._client
        if target.kind == "user":
            return Route.to_person(asker_on(DISCORD, target.value), self.account)
        if target.kind == "channel":
            with suppress(discord.NotFound, discord.Forbidden):
                return self.route(
                    client.get_channel(int(target.value)) or await client.fetch_channel(int(target.value))
                )
        named = []
        if target.kind == "name":
            for guild in client.guilds or [guild async for guild in client.fetch_guilds()]:
                channels = guild.channels or await guild.fetch_channels()
                places = (it for it in (*channels, *guild.threads) if isinstance(it, reading.Place))
                named += [place for place in places if place.name.casefold() == target.value.casefold()]
        return self.route(named[0]) if len(named) == 1 else None

    def attends(self, place: reading.Place | reading.Parent) -> bool:
        channel = place.parent if isinstance(place, discord.Thread) else place
        can_see = channel and place.guild.me and channel.permissions_for(place.guild.me).view_channel
        return bool(can_see) and access.hears_anyone(self._services.config, self.route(place))

    def route(self, place: object) -> Route:
        if not isinstance(place, discord.Thread | discord.abc.GuildChannel):
            return Route.direct(DISCORD, self.account, str(cast("discord.abc.Snowflake", place).id))
        return Route(
            DISCORD,
            self.account,
            str(place.id),
            kind="thread" if isinstance(place, discord.Thread) else "channel",
            guild=str(place.guild.id),
            parent=str(place.parent_id) if isinstance(place, discord.Thread) else "",
            private=place.type == discord.ChannelType.private_thread,
            reports=self._reports_channel(place),
            forum=isinstance(getattr(place, "parent", place), discord.ForumChannel),
        )

    def _fits_a_pattern(self, message: discord.Message) -> bool:
        config = self._services.config
        if not (config.mention_patterns and message.guild):
            return False
        speaker = self._speaker(message.author, message)
        agent_id = config.agent_for(self.route(message.channel), speaker.id, speaker.roles)
        pattern = config.mention_patterns.get(agent_id or "")
        return bool(pattern and _fits(pattern, message))

    def _admit(
        self, event_id: int, route: Route, user: Person, speaker: Speaker, is_command: bool
    ) -> Approach | None:
        config = self._services.config
        agent_id = config.agent_for(route, speaker.id, speaker.roles)
        if not agent_id and route.place in self._services.bound_since:
            agent_id = config.default_agent.id  # the bound session has an agent of its own
        reason = access.refusal(config, route, speaker)
        if is_command and not reason:
            reason = access.command_refusal(config, speaker.id)
        if agent_id and not reason:
            if route.guild and (guild := self._client.get_guild(int(route.guild))):
                self.viewers.report_if_new(guild)
            self._services.roles_seen[route.guild, speaker.id] = tuple(speaker.roles)
            return Approach(str(event_id), route, speaker.id, user.display_name, agent_id)
        match = f'{{channel: "discord", accountId: "{self.account}"}}'
        reason = reason or f'no agent answers there; add {{agentId: "…", match: {match}}} to bindings'
        logger.info("Not hearing {} ({}): {}.", user.name, user.id, reason)
        return None

    def _speaker(self, user: Person, message: discord.Message | None = None) -> Speaker:
        roles = [str(role.id) for role in user.roles] if isinstance(user, discord.Member) else []
        paired_at = self._services.paired_since.get((self.account, str(user.id)))
        return Speaker(str(user.id), roles, self._held(paired_at, message))

    def _held(self, since: float | None, message: discord.Message | None) -> bool:
        """Whether a binding or an approval was there for a message. Only a late one is judged by clocks."""
        if since is None or message is None or message.id not in self.late:
            return since is not None
        return since <= message.created_at.timestamp()

    def _reports_channel(self, place: discord.Thread | discord.abc.GuildChannel) -> str:
        """Results go to the reports channel only from places in its server that everyone there can read."""
        reports, guild = self._services.config.agents.defaults.subagents.announce_to, place.guild
        if not reports or reports == str(place.id) or not guild.get_channel_or_thread(int(reports)):
            return ""
        channel = place.parent if isinstance(place, discord.Thread) else place
        if not channel or place.type == discord.ChannelType.private_thread:
            return ""
        return reports if is_public(channel) else ""


def _fits(pattern: Pattern, message: discord.Message) -> bool:
    return bool(pattern.search(message.content.encode(errors="replace")))
