"""`/focus`, `/unfocus` and `/agents`, and the events that end a thread's binding."""

import discord
from discord import app_commands
from discord.ext import commands

from bot.channels.discord.answering import Interaction, completer, respond
from bot.channels.discord.client import Client
from bot.commands import threads


class Threads(commands.Cog):
    """Binds sub-agents to threads. A deleted or locked thread loses its binding; an archived one keeps it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @app_commands.command(description=threads.focus_on.description)
    @app_commands.describe(target="A sub-agent's number or label")
    @app_commands.autocomplete(target=completer(threads.suggest_focusable))
    async def focus(self, interaction: Interaction, target: str) -> None:
        await respond(interaction, threads.focus_on, target=target)

    @app_commands.command(description=threads.unfocus.description)
    async def unfocus(self, interaction: Interaction) -> None:
        await respond(interaction, threads.unfocus)

    @app_commands.command(description=threads.agents.description)
    async def agents(self, interaction: Interaction) -> None:
        await respond(interaction, threads.agents)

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
