"""Messages: mentions, DMs, typed commands, the talk around them, their changes, and those missed."""

import discord
from discord.ext import commands

from bot.channels.discord.client import Client


class Messages(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._intake = client.intake

    @commands.Cog.listener()
    async def on_message(self, message: discord.Message) -> None:
        self._intake.take(message)

    @commands.Cog.listener()
    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        self._intake.edit(event.message)

    @commands.Cog.listener()
    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self._intake.delete(event.channel_id, [event.message_id])

    @commands.Cog.listener()
    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        self._intake.delete(event.channel_id, event.message_ids)

    @commands.Cog.listener()
    async def on_connect(self) -> None:
        self._intake.session_began()

    @commands.Cog.listener("on_guild_available")
    @commands.Cog.listener("on_guild_join")
    @commands.Cog.listener("on_guild_remove")
    async def on_guild_settled(self, guild: discord.Guild) -> None:
        self._intake.guild_settled(guild)


async def setup(client: Client) -> None:
    await client.add_cog(Messages(client))
