"""What the cogs call to answer an interaction: in private, and in time whatever the store is doing."""

import asyncio
import io
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import discord
from discord import app_commands

from bot.channels.discord import internals, outages, uploads
from bot.channels.discord.buttons import view_of
from bot.channels.discord.client import Client
from bot.channels.discord.reading import NETWORK_FAULTS
from bot.commands.command import Access, Answer, Command, Suggest
from bot.core.channel import File
from bot.core.markdown import shorten
from bot.core.splitting import split_message
from bot.core.tables import align_tables
from bot.runtime.inbox import Approach

PATIENCE_SECONDS = 0.05  # most answers are ready by then, which saves a round trip to Discord
MOST_PARTS = 3
MAX_CHOICES = 25
MAX_CHOICE_LENGTH = 100

Interaction = discord.Interaction[Client]
Completer = Callable[[Interaction, str], Coroutine[Any, Any, list[app_commands.Choice[str]]]]


async def respond(interaction: Interaction, command: Command, /, **values: object) -> None:
    """Run a command or a button's handler for whoever may, and show them its answer."""
    if not (approach := await admit(interaction, command)):
        return
    client = interaction.client
    began = client.services.store.clock()
    # Someone who has asked for a stop gets it, even if Discord then fails to take our answer.
    work = client.background.start(client.desk.command(approach, command, values))
    await asyncio.wait([work], timeout=PATIENCE_SECONDS)
    if not work.done():
        await interaction.response.defer(ephemeral=True, thinking=True)
        if await outages.gets_stuck(work, client.services.store):
            await _show(interaction, Answer(outages.WAITING))
    await _show(interaction, answered := await work)
    # One confirmation is enough. The private one stays if the place has not got the public one.
    if answered.is_posted and await client.desk.has_posted(approach, began):
        with suppress(discord.HTTPException, *NETWORK_FAULTS):
            await interaction.delete_original_response()


async def admit(interaction: Interaction, command: Command) -> Approach | None:
    """Check a person against the command's `access`, and answer with the refusal if they fail."""
    client = interaction.client
    is_command, invited = command.access in (Access.OWNERS, Access.COMMAND_USERS), False
    if command.access is Access.APPROVERS:
        invited = str(interaction.user.id) in client.services.config.approvers(client.account)
    elif command.access is Access.DM_RECIPIENT:
        invited = interaction.guild_id is None
    if not (approach := client.reception.of_interaction(interaction, invited=invited, is_command=is_command)):
        what = "this bot's commands" if is_command else "this bot"
        refusal = f"You cannot use {what} here. Its admin can change that."
        await interaction.response.send_message(refusal, ephemeral=True)
    return approach


def completer(suggest: Suggest) -> Completer:
    """Turn an option's suggestions into a callback for `app_commands.autocomplete`."""

    async def complete(interaction: Interaction, typed: str) -> list[app_commands.Choice[str]]:
        approach = interaction.client.reception.of_interaction(interaction)
        choices = await interaction.client.desk.suggest(approach, suggest, typed) if approach else []
        return [
            app_commands.Choice(name=shorten(shown, MAX_CHOICE_LENGTH), value=value)
            for shown, value in choices[:MAX_CHOICES]
            if len(value) <= MAX_CHOICE_LENGTH
        ]

    return complete


async def _show(interaction: discord.Interaction, answer: Answer) -> None:
    first, *rest = split_message(align_tables(answer.text))
    files = [discord.File(io.BytesIO(file.data), file.name) for file in answer.files]
    view = view_of(answer.buttons)
    if len(rest) >= MOST_PARTS:
        first = split_message(answer.text, limit=1000)[0] + "\n-# The whole is in the file."
        files, rest = [discord.File(io.BytesIO(answer.text.encode()), "answer.md"), *files], []
    if interaction.response.is_done():
        await internals.edit_response_without_embeds(interaction, first, files, view)
    else:
        await interaction.response.send_message(
            first, files=files, view=view, ephemeral=True, suppress_embeds=True
        )
    for part in rest:
        await interaction.followup.send(part, ephemeral=True, suppress_embeds=True)
    for file in answer.attachments:
        await _attach(interaction, file)


async def _attach(interaction: discord.Interaction, file: File) -> None:
    """After the text, which must not wait for an upload or fail with one."""
    ready, notes = await uploads.prepare([file], interaction.guild)
    try:
        await interaction.followup.send(uploads.with_notes("", notes)[0], files=ready, ephemeral=True)
    except discord.HTTPException as error:
        if not (note := uploads.explain(error, ready)):
            raise
        await interaction.followup.send(note, ephemeral=True)
