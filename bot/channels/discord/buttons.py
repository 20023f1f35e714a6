"""Buttons whose id holds all that a press needs, so nothing about them is kept in memory."""

from collections.abc import Sequence
from typing import cast

import discord

from bot.core.channel import Button

ID_PREFIX = "tw"

_STYLES = {
    "stop": discord.ButtonStyle.danger,
    "deny": discord.ButtonStyle.danger,
    "allow": discord.ButtonStyle.success,
}


def custom_id_of(action: str, subject: str) -> str:
    """Return a button's id. Discord keeps it with the message, so this format must never change."""
    return f"{ID_PREFIX}:{action}:{subject}"


def view_of(buttons: Sequence[Button]) -> discord.ui.View:
    if not buttons:
        return cast("discord.ui.View", discord.utils.MISSING)
    view = discord.ui.View(timeout=None)
    for label, action, subject in buttons:
        if action == "link":
            view.add_item(discord.ui.Button(label=label, url=subject))
        else:
            style = _STYLES.get(action, discord.ButtonStyle.secondary)
            view.add_item(
                discord.ui.Button(label=label, style=style, custom_id=custom_id_of(action, subject))
            )
    view.stop()  # so that discord.py does not hold on to it; `cogs.components` takes the presses
    return view
