"""Button presses, on messages of any age."""

import discord
from discord.ext import commands

from bot.channels.discord.answering import answer
from bot.channels.discord.buttons import filled_in, pressed, steering_form
from bot.channels.discord.client import Client
from bot.commands.buttons import ACTIONS, AS_COMMANDS, DECISIONS
from bot.commands.card_view import lists_several


class Buttons(commands.Cog):
    def __init__(self, client: Client) -> None:
        self._client = client

    @commands.Cog.listener()
    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if not (press := pressed(interaction)):
            return
        action, subject = press
        opens_form = action == "steer" and interaction.type is discord.InteractionType.component
        if opens_form and self._client.reception.of_interaction(interaction):
            # A form cannot be deferred, so all that is known of the card is what it shows.
            several = interaction.message is not None and lists_several(interaction.message.content)
            await interaction.response.send_modal(steering_form(subject, several=several))
        else:
            values = (
                filled_in(interaction) if interaction.type is discord.InteractionType.modal_submit else {}
            )
            await answer(
                self._client,
                interaction,
                ACTIONS[action],
                {"subject": subject, **values},
                invited=self._is_invited(interaction, action),
                is_command=action in AS_COMMANDS,
            )

    def _is_invited(self, interaction: discord.Interaction, action: str) -> bool:
        if action in DECISIONS:
            return str(interaction.user.id) in self._client.services.config.approvers(self._client.account)
        return action == "resend" and interaction.guild_id is None


async def setup(client: Client) -> None:
    await client.add_cog(Buttons(client))
