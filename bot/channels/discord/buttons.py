"""Buttons whose id holds all that a press needs, so nothing about them is kept in memory."""

from collections.abc import Sequence
from typing import Any, cast

import discord

from bot.core.channel import Button

_PREFIX = "tw"
_STYLES = {
    "stop": discord.ButtonStyle.danger,
    "deny": discord.ButtonStyle.danger,
    "allow": discord.ButtonStyle.success,
}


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
                discord.ui.Button(label=label, style=style, custom_id=f"{_PREFIX}:{action}:{subject}")
            )
    view.stop()  # so that discord.py does not hold on to it; presses arrive as plain interactions
    return view


def steering_form(card_id: str, *, several: bool) -> discord.ui.Modal:
    form = discord.ui.Modal(title="Steer", custom_id=f"{_PREFIX}:steer:{card_id}")
    message: discord.ui.TextInput[discord.ui.Modal] = discord.ui.TextInput(
        custom_id="message", style=discord.TextStyle.paragraph, max_length=4000
    )
    form.add_item(discord.ui.Label(text="What should it do differently?", component=message))
    if several:
        which: discord.ui.TextInput[discord.ui.Modal] = discord.ui.TextInput(
            custom_id="which", required=False, placeholder="All of them", max_length=100
        )
        form.add_item(discord.ui.Label(text="Which one? Its number or label", component=which))
    form.stop()
    return form


def filled_in(interaction: discord.Interaction) -> dict[str, str]:
    """The fields of a submitted form, by id."""
    rows: list[Any] = cast("dict[str, Any]", interaction.data).get("components", [])
    fields = (field for row in rows for field in row.get("components") or [row["component"]])
    return {field["custom_id"]: field["value"] for field in fields}


def pressed(interaction: discord.Interaction) -> tuple[str, str] | None:
    """The action and the subject, if one of our buttons was pressed."""
    match str(dict(interaction.data or {}).get("custom_id", "")).split(":"):
        case [prefix, action, subject] if prefix == _PREFIX:
            return action, subject
    return None
