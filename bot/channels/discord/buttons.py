"""Buttons whose id holds all that a press needs, so nothing about them is kept in memory."""

from collections.abc import Sequence
from typing import cast

import discord

from bot.core.channel import Button

_PREFIX = "tw"


def view_of(buttons: Sequence[Button]) -> discord.ui.View:
    if not buttons:
        return cast("discord.ui.View", discord.utils.MISSING)
    view = discord.ui.View(timeout=None)
    for label, action, subject in buttons:
        view.add_item(discord.ui.Button(label=label, custom_id=f"{_PREFIX}:{action}:{subject}"))
    view.stop()  # so that discord.py does not hold on to it; presses arrive as plain interactions
    return view


def pressed(interaction: discord.Interaction) -> tuple[str, str] | None:
    """The action and the subject, if one of our buttons was pressed."""
    match str(dict(interaction.data or {}).get("custom_id", "")).split(":"):
        case [prefix, action, subject] if prefix == _PREFIX:
            return action, subject
    return None
