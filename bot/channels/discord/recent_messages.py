"""What was said in each channel without addressing the bot. It is kept in memory, and handed out once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import discord

from bot.channels.discord import reading
from bot.channels.discord.message_text import Rendered, render
from bot.core.recent import Recent

MAX_CHANNELS = 500
MAX_CHARACTERS = 16_000  # for each channel; the newest message is kept whatever its size
MAX_OMITTED_IDS = 200  # for each channel; older omissions are only counted


class Omission(StrEnum):
    """Why the model is not shown a message, in words that follow a count."""

    TOO_MANY = "older than the last that historyLimit allows"
    TOO_LONG = "older than the last that fit the size limit"
    PERSON = "from people whom this bot is not set to listen to"
    BOT = "from bots or webhooks that this bot is not set to listen to"


class Excerpt(NamedTuple):
    """The recent messages that go with one request."""

    messages: list[Rendered]  # oldest first
    omitted: Counter[Omission]
    just_above: Rendered | None  # the last of `messages`, unless an omitted one came after it


@dataclass(slots=True)
class _Channel:
    kept: dict[int, Rendered] = field(default_factory=dict)  # in order of id
    omitted: dict[int, Omission] = field(default_factory=dict)
    omitted_earlier: Counter[Omission] = field(default_factory=Counter)

    def omit(self, message_id: int, reason: Omission) -> None:
        self.kept.pop(message_id, None)
        self.omitted[message_id] = reason
        if len(self.omitted) > MAX_OMITTED_IDS:
            self.omitted_earlier[self.omitted.pop(min(self.omitted))] += 1

    def trim(self) -> None:
        size = sum(len(it.text) for it in self.kept.values())
        for oldest in list(self.kept.values())[:-1]:
            if size <= MAX_CHARACTERS:
                break
            size -= len(oldest.text)
            self.omit(oldest.id, Omission.TOO_LONG)


class RecentMessages:
    """Keeps the newest messages of each channel whole, within a count and a size, and counts the others."""

    def __init__(self) -> None:
        self._channels: Recent[int, _Channel] = Recent(MAX_CHANNELS)
        self._gaps: set[int] = set()
        self._checked_threads: Recent[int, None] = Recent()
        self._started = discord.utils.time_snowflake(discord.utils.utcnow())

    def note_gaps(self, guild: discord.Guild) -> None:
        """Marks the channels whose last message is from before the bot started, or joined the server."""
        joined_at = guild.me.joined_at if guild.me else None
        since = max(self._started, discord.utils.time_snowflake(joined_at) if joined_at else 0)
        for place in reading.places_in(guild):
            if place.last_message_id and place.last_message_id < since:
                self._gaps.add(place.id)

    def note_history(self, messages: Iterable[discord.Message]) -> None:
        """Marks a channel in which catching up has found such messages below newer ones."""
        self._gaps.update(it.channel.id for it in messages if it.guild and it.id < self._started)

    def claim_gap(self, channel: discord.abc.Snowflake) -> bool:
        """Returns, once, whether the channel may have messages that the gateway did not bring."""
        has_gap = channel.id in self._gaps
        self._gaps.discard(channel.id)
        if isinstance(channel, discord.Thread) and channel.id not in self._checked_threads:
            # It may have been archived at the start, or the bot may only now have been added to it.
            self._checked_threads[channel.id] = None
            return has_gap or channel.id < self._started or channel.is_private()
        return has_gap

    def add(self, message: discord.Message, limit: int, zone: str) -> None:
        channel = self._touch(message.channel.id)
        channel.omitted.pop(message.id, None)
        channel.kept = dict(sorted((channel.kept | {message.id: render(message, zone)}).items()))
        for oldest in list(channel.kept)[: max(0, len(channel.kept) - limit)]:
            channel.omit(oldest, Omission.TOO_MANY)
        channel.trim()

    def omit(self, message: discord.Message, reason: Omission) -> None:
        self._touch(message.channel.id).omit(message.id, reason)

    def edit(self, message: discord.Message, zone: str) -> None:
        if (channel := self._channels.get(message.channel.id)) and message.id in channel.kept:
            channel.kept[message.id] = render(message, zone)
            channel.trim()

    def delete(self, channel_id: int, *message_ids: int) -> None:
        if channel := self._channels.get(channel_id):
            for message_id in message_ids:
                channel.kept.pop(message_id, None)
                channel.omitted.pop(message_id, None)

    def take_before(self, message: discord.Message) -> Excerpt:
        channel = self._channels.get(message.channel.id) or _Channel()
        messages = [channel.kept.pop(it) for it in list(channel.kept) if it < message.id]
        omitted = {it: channel.omitted.pop(it) for it in list(channel.omitted) if it < message.id}
        counts, channel.omitted_earlier = channel.omitted_earlier + Counter(omitted.values()), Counter()
        is_adjacent = messages and messages[-1].id > max(omitted, default=0)
        return Excerpt(messages, counts, messages[-1] if is_adjacent else None)

    def _touch(self, channel_id: int) -> _Channel:
        channel = self._channels[channel_id] = self._channels.get(channel_id) or _Channel()
        return channel
