"""Threads that are deleted or locked. One that Discord merely archives keeps its binding."""

import discord
from discord.ext import commands

from bot.channels.discord.client import Client


class Threads(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    @commands.Cog.listener()
    async def on_guild_available(self, guild: discord.Guild) -> None:
        """Discord does not replay what happened while the bot was away."""
        for thread_id in await self._client.desk.bound_threads(self._client.sender, str(guild.id)):
            if await _is_shut(guild, int(thread_id)):
                await self._client.desk.thread_lost(self._client.sender, thread_id)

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


async def _is_shut(guild: discord.Guild, thread_id: int) -> bool:
    """If Discord will not say, the next post there finds out."""
    try:
        thread = guild.get_thread(thread_id) or await guild.fetch_channel(thread_id)
    except discord.HTTPException as error:
        return isinstance(error, discord.NotFound)
    return isinstance(thread, discord.Thread) and thread.locked


async def setup(client: Client) -> None:
    await client.add_cog(Threads(client))
