"""What people who are heard have said among themselves. It is kept in memory, and handed out once."""

import discord

from bot.channels.discord import message_text, reading
from bot.core.recent import Recent

MOST_CHANNELS = 500


class Talk:
    def __init__(self) -> None:
        # By channel, and then by message.
        self._remarks: Recent[int, dict[int, message_text.Rendered]] = Recent(MOST_CHANNELS)
        self._gaps: set[int] = set()
        self._started = discord.utils.time_snowflake(discord.utils.utcnow())

    def note_gaps(self, guild: discord.Guild) -> None:
        """What was said before this process started is only in the history."""
        for place in reading.places_in(guild):
            if place.last_message_id and place.last_message_id < self._started:
                self._gaps.add(place.id)

    def claim_gap(self, channel_id: int) -> bool:
        had_gap = channel_id in self._gaps
        self._gaps.discard(channel_id)
        return had_gap

    def add(self, message: discord.Message, limit: int) -> None:
        remarks = self._remarks.get(message.channel.id, {}) | {message.id: message_text.render(message)}
        self._remarks[message.channel.id] = dict(sorted(remarks.items())[max(0, len(remarks) - limit) :])

    def edit(self, message: discord.Message) -> None:
        if message.id in (remarks := self._remarks.get(message.channel.id, {})):
            remarks[message.id] = message_text.render(message)

    def delete(self, channel_id: int, *message_ids: int) -> None:
        for message_id in message_ids:
            self._remarks.get(channel_id, {}).pop(message_id, None)

    def quoted_with(self, message: discord.Message) -> list[int]:
        """Returns the ids of the messages that its context quotes, in order. Call before `take_before`."""
        original = message_text.referenced(message)
        earlier = [it for it in self._remarks.get(message.channel.id, {}) if it < message.id]
        return [*earlier, original.id] if original else earlier

    def take_before(self, message: discord.Message) -> list[message_text.Rendered]:
        remarks = self._remarks.get(message.channel.id, {})
        return [remarks.pop(earlier) for earlier in list(remarks) if earlier < message.id]
