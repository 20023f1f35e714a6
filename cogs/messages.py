"""Messages: mentions, DMs and typed commands."""

import discord
from discord.ext import commands

from bot.channels.discord.client import Client


class Messages(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    @commands.Cog.listener()
    async def on_message(self, message: discord.Message) -> None:
        if heard := await self._client.reception.of_message(message):
            await self._client.desk.message(*heard)


async def setup(client: Client) -> None:
    await client.add_cog(Messages(client))
