"""Turns what Discord reports into an approach, if it comes from somebody who is heard."""

import re
from collections import Counter
from typing import cast

import discord
from loguru import logger

from bot.channels.discord import access
from bot.channels.discord.access import Speaker
from bot.core.markdown import shorten
from bot.core.routes import DEFAULT_ACCOUNT, Route
from bot.runtime.inbox import Approach, Said
from bot.runtime.services import Services

MOST_ROUNDS_WITH_BOTS = 5

_SPOKEN = (discord.MessageType.default, discord.MessageType.reply)


class Reception:
    def __init__(self, client: discord.Client, services: Services) -> None:
        self._client = client
        self._services = services
        self._rounds_with_bots: Counter[int] = Counter()

    async def of_message(self, message: discord.Message) -> tuple[Approach, Said] | None:
        config, author = self._services.config, message.author
        allow_bots = config.channels.discord.allow_bots
        if message.type not in _SPOKEN or author == self._client.user or (author.bot and not allow_bots):
            return None
        channel: object = message.channel
        if isinstance(channel, discord.PartialMessageable):  # such as a thread that was archived
            channel = await self._client.fetch_channel(channel.id)
        route = self._route(channel)
        if message.channel.id in self._rounds_with_bots and not (author.bot or self._refusal(route, author)):
            del self._rounds_with_bots[message.channel.id]
        is_bound = route.place in self._services.bound_since
        needs_mention = (access.needs_mention(config, route) and not is_bound) or (
            author.bot and allow_bots == "mentions"
        )
        if needs_mention and not self._addresses_me(message):
            return None
        if not (approach := self._admit(message.id, route, author)) or self._is_endless(message):
            return None
        return approach, Said(self._text(message), message.created_at.timestamp())

    def of_interaction(self, interaction: discord.Interaction) -> Approach | None:
        if interaction.channel is None:
            return None
        return self._admit(interaction.id, self._route(interaction.channel), interaction.user)

    def locate(self, target: str) -> Route | None:
        return None

    def _admit(self, event_id: int, route: Route, user: discord.User | discord.Member) -> Approach | None:
        if reason := self._refusal(route, user):
            logger.info("Not hearing {} ({}): {}.", user.name, user.id, reason)
            return None
        return Approach(
            str(event_id), route, str(user.id), user.display_name, self._services.config.default_agent.id
        )

    def _refusal(self, route: Route, user: discord.User | discord.Member) -> str | None:
        roles = [str(role.id) for role in user.roles] if isinstance(user, discord.Member) else []
        return access.refusal(self._services.config, route, Speaker(str(user.id), roles))

    def _route(self, place: object) -> Route:
        if not isinstance(place, discord.Thread | discord.abc.GuildChannel):
            return Route(
                "discord", DEFAULT_ACCOUNT, str(cast("discord.abc.Snowflake", place).id), private=True
            )
        is_thread = isinstance(place, discord.Thread)
        return Route(
            "discord",
            DEFAULT_ACCOUNT,
            str(place.id),
            guild=str(place.guild.id),
            parent=str(place.parent_id) if isinstance(place, discord.Thread) else "",
            private=is_thread and place.type == discord.ChannelType.private_thread,
            reports=self._reports_channel(place),
        )

    def _reports_channel(self, place: discord.Thread | discord.abc.GuildChannel) -> str:
        """Results go to the reports channel only from places in its server that everyone there can read."""
        reports, guild = self._services.config.agents.defaults.subagents.announce_to, place.guild
        if not reports or reports == str(place.id) or not guild.get_channel_or_thread(int(reports)):
            return ""
        channel = place.parent if isinstance(place, discord.Thread) else place
        if not channel or place.type == discord.ChannelType.private_thread:
            return ""
        hidden_from_some = any(overwrite.view_channel is False for overwrite in channel.overwrites.values())
        return (
            reports
            if channel.permissions_for(guild.default_role).view_channel and not hidden_from_some
            else ""
        )

    def _addresses_me(self, message: discord.Message) -> bool:
        replied_to = message.reference.resolved if message.reference else None
        return (
            self._client.user in message.mentions
            or (message.guild is not None and message.guild.self_role in message.role_mentions)
            or (isinstance(replied_to, discord.Message) and replied_to.author == self._client.user)
        )

    def _is_endless(self, message: discord.Message) -> bool:
        if not message.author.bot:
            return False
        self._rounds_with_bots[message.channel.id] += 1
        if (rounds := self._rounds_with_bots[message.channel.id]) == MOST_ROUNDS_WITH_BOTS + 1:
            logger.info("Not hearing bots in {} until a person speaks there.", message.channel.id)
        return rounds > MOST_ROUNDS_WITH_BOTS

    def _text(self, message: discord.Message) -> str:
        own_role = message.guild.self_role if message.guild else None
        own_ids = "|".join(str(own.id) for own in (self._client.user, own_role) if own)
        text = re.sub(rf"^\s*(?:<@[!&]?(?:{own_ids})>[\s,:]*)+", "", message.content).strip()
        unread = [
            f"(The attached file {shorten(file.filename, 80)!r} cannot be read.)"
            for file in message.attachments
        ]
        return "\n".join([text, *unread]).strip() or "(no text)"
