"""Buttons and forms. A custom id holds all that a press needs, so it works on a message of any age."""

import re
from typing import Any, Self, cast

import discord
from discord import ui
from discord.ext import commands

from bot.channels.discord.answering import Interaction, admit, respond
from bot.channels.discord.buttons import ID_PREFIX, custom_id_of
from bot.channels.discord.client import Client
from bot.commands import buttons
from bot.commands.card_view import lists_several
from bot.commands.catalogue import BUTTONS

STEER_ID = re.compile(rf"{ID_PREFIX}:steer:(?P<card_id>[^:]*)")  # of the button, and of its form
OTHER_ID = re.compile(rf"{ID_PREFIX}:(?!steer:)(?P<action>[^:]+):(?P<subject>[^:]*)")


class ActionButton(ui.DynamicItem[ui.Button[ui.View]], template=OTHER_ID):
    """A button that runs its handler at once: Stop, Log, Retry, Allow and the rest."""

    def __init__(self, action: str, subject: str) -> None:
        super().__init__(ui.Button(custom_id=custom_id_of(action, subject)))
        self.action = action
        self.subject = subject

    @classmethod
    async def from_custom_id(
        cls, interaction: discord.Interaction[Any], item: ui.Item[Any], match: re.Match[str], /
    ) -> Self:
        return cls(match["action"], match["subject"])

    async def callback(self, interaction: discord.Interaction[Any]) -> None:
        await respond(interaction, BUTTONS[self.action], subject=self.subject)


class SteerButton(ui.DynamicItem[ui.Button[ui.View]], template=STEER_ID):
    """A card's Steer button, which opens a `SteerForm`."""

    def __init__(self, card_id: str) -> None:
        super().__init__(ui.Button(custom_id=custom_id_of("steer", card_id)))
        self.card_id = card_id

    @classmethod
    async def from_custom_id(
        cls, interaction: discord.Interaction[Any], item: ui.Item[Any], match: re.Match[str], /
    ) -> Self:
        return cls(match["card_id"])

    async def interaction_check(self, interaction: discord.Interaction[Any], /) -> bool:
        return await admit(interaction, buttons.steer_card) is not None

    async def callback(self, interaction: discord.Interaction[Any]) -> None:
        # A form cannot be deferred, so all that is known of the card is what it shows.
        several = interaction.message is not None and lists_several(interaction.message.content)
        await interaction.response.send_modal(SteerForm(self.card_id, several=several))


class SteerForm(ui.Modal, title="Steer"):
    """Asks what to tell a card's sub-agents and, if there are several, which of them."""

    message: ui.Label[Self] = ui.Label(
        text="What should it do differently?",
        component=ui.TextInput(custom_id="message", style=discord.TextStyle.paragraph, max_length=4000),
    )
    which: ui.Label[Self] = ui.Label(
        text="Which one? Its number or label",
        component=ui.TextInput(custom_id="which", required=False, placeholder="All of them", max_length=100),
    )

    def __init__(self, card_id: str, *, several: bool) -> None:
        super().__init__(custom_id=custom_id_of("steer", card_id))
        if not several:
            self.remove_item(self.which)
        self.stop()  # discord.py need not keep it, since `Forms` takes the submission


class Forms(commands.Cog):
    """Takes submitted forms by their id. `Modal.on_submit` would lose one that was open during a restart."""

    @commands.Cog.listener()
    async def on_interaction(self, interaction: Interaction) -> None:
        if interaction.type is not discord.InteractionType.modal_submit:
            return
        form = cast("dict[str, Any]", interaction.data)
        if match := STEER_ID.fullmatch(form["custom_id"]):
            fields = (it for row in form["components"] for it in row.get("components") or [row["component"]])
            values = {field["custom_id"]: field["value"] for field in fields}
            await respond(interaction, buttons.steer_card, subject=match["card_id"], **values)


async def setup(client: Client) -> None:
    client.add_dynamic_items(ActionButton, SteerButton)
    await client.add_cog(Forms())
