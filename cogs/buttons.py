"""Button presses, on messages of any age."""

import discord
from discord.ext import commands

from bot.channels.discord.answering import answer
from bot.channels.discord.buttons import pressed
from bot.channels.discord.client import Client
from bot.commands.buttons import ACTIONS


class Buttons(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    @commands.Cog.listener()
    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if press := pressed(interaction):
            action, subject = press
            await answer(self._client, interaction, ACTIONS[action], {"subject": subject})


async def setup(client: Client) -> None:
    await client.add_cog(Buttons(client))
