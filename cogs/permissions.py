"""Every event that can change who may view a channel."""

import discord
from discord.ext import commands

from bot.channels.discord.client import Client


class Permissions(commands.Cog):
    """Reports a server's public channels whenever they may have changed."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._viewers = client.reception.viewers

    @commands.Cog.listener()
    async def on_connect(self) -> None:
        self._viewers.forget()

    @commands.Cog.listener("on_guild_available")
    @commands.Cog.listener("on_guild_join")
    async def on_guild_arrived(self, guild: discord.Guild) -> None:
        self._viewers.report(guild)

    @commands.Cog.listener()
    async def on_ready(self) -> None:
        self._viewers.report_all_arrived(self._client.sender, self._client.guilds)

    @commands.Cog.listener("on_guild_channel_create")
    @commands.Cog.listener("on_guild_channel_update")
    @commands.Cog.listener("on_guild_role_update")
    @commands.Cog.listener("on_guild_role_delete")
    async def on_changed(self, changed: discord.abc.GuildChannel | discord.Role, *_: object) -> None:
        self._viewers.report(changed.guild)


async def setup(client: Client) -> None:
    await client.add_cog(Permissions(client))
