"""Threads that are deleted or locked. One that Discord merely archives keeps its binding."""

import discord
from discord.ext import commands

from bot.channels.discord.client import Client


class Threads(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    @commands.Cog.listener()
    async def on_raw_thread_delete(self, event: discord.RawThreadDeleteEvent) -> None:
        await self._client.desk.thread_lost(self._client.sender, str(event.thread_id))

    @commands.Cog.listener()
    async def on_raw_thread_update(self, event: discord.RawThreadUpdateEvent) -> None:
        if event.data["thread_metadata"].get("locked"):
            await self._client.desk.thread_lost(self._client.sender, str(event.thread_id))

    @commands.Cog.listener()
    async def on_guild_channel_delete(self, channel: discord.abc.GuildChannel) -> None:
        await self._client.desk.thread_lost(self._client.sender, str(channel.id), with_threads=True)


async def setup(client: Client) -> None:
    await client.add_cog(Threads(client))
