"""Answers an interaction in private, and in time whatever the store is doing."""

import asyncio
import io
from collections.abc import Mapping
from contextlib import suppress

import discord
from discord.http import handle_message_parameters
from discord.webhook.async_ import async_context

from bot.channels.discord import outages, uploads
from bot.channels.discord.buttons import view_of
from bot.channels.discord.client import Client
from bot.channels.discord.reading import NETWORK_FAULTS
from bot.commands.command import Answer, Handler
from bot.core.channel import File
from bot.core.splitting import split_message
from bot.core.tables import align_tables

PATIENCE_SECONDS = 0.05  # most answers are ready by then, which saves a round trip to Discord
MOST_PARTS = 3

_NOT_ALLOWED = "You cannot use {} here. Its admin can change that."


async def answer(
    client: Client,
    interaction: discord.Interaction,
    handler: Handler,
    values: Mapping[str, object],
    *,
    invited: bool = False,
    is_command: bool = True,
) -> None:
    if not (approach := client.reception.of_interaction(interaction, invited=invited, is_command=is_command)):
        what = "this bot's commands" if is_command else "this bot"
        await interaction.response.send_message(_NOT_ALLOWED.format(what), ephemeral=True)
        return
    began = client.services.store.clock()
    # Someone who has asked for a stop gets it, even if Discord then fails to take our answer.
    work = client.background.start(client.desk.command(approach, handler, values))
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


async def _show(interaction: discord.Interaction, answer: Answer) -> None:
    first, *rest = split_message(align_tables(answer.text))
    files = [discord.File(io.BytesIO(file.data), file.name) for file in answer.files]
    view = view_of(answer.buttons)
    if len(rest) >= MOST_PARTS:
        first = split_message(answer.text, limit=1000)[0] + "\n-# The whole is in the file."
        files, rest = [discord.File(io.BytesIO(answer.text.encode()), "answer.md"), *files], []
    if interaction.response.is_done():
        await _replace_placeholder(interaction, first, files, view)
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


async def _replace_placeholder(
    interaction: discord.Interaction, text: str, files: list[discord.File], view: discord.ui.View
) -> None:
    """`edit_original_response` takes no flags, and without this one Discord would fetch a model's links."""
    with handle_message_parameters(
        text,
        attachments=files,
        view=view,
        flags=discord.MessageFlags(suppress_embeds=True),
        allowed_mentions=discord.AllowedMentions.none(),
    ) as edit:
        await async_context.get().edit_original_interaction_response(
            interaction.application_id,
            interaction.token,
            session=interaction._session,
            payload=edit.payload,
            multipart=edit.multipart,
            files=edit.files,
        )
