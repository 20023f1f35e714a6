"""Files on their way out. One that cannot go is named, and the text still arrives."""

import asyncio
import io
from collections.abc import Sequence

import discord

from bot.channels.discord.refusals import Code
from bot.core.channel import File
from bot.core.markdown import inline_code, shorten
from bot.core.media import LARGEST_UPLOAD
from bot.sessions import folders

LONGEST_MESSAGE = 2000

_NOTE = "\n-# 📎 "


async def prepare(files: Sequence[File], guild: discord.Guild | None) -> tuple[list[discord.File], list[str]]:
    if not files:
        return [], []
    limit = guild.filesize_limit if guild else discord.utils.DEFAULT_FILE_SIZE_LIMIT_BYTES
    ready, notes, room = [], [], LARGEST_UPLOAD
    for file in files:
        try:
            data = await asyncio.to_thread(folders.read_to_send, file, min(limit, room) + 1)
        except folders.HoldsCredential:
            notes.append(f"{_name(file.name)} holds a secret, so it is not attached.")
            continue
        except OSError:
            notes.append(f"{_name(file.name)} could not be read, so it is not attached.")
            continue
        if len(data) > min(limit, room):
            notes.append(f"{_name(file.name)} is too large to attach.")
        else:
            ready.append(discord.File(io.BytesIO(data), file.name))
            room -= len(data)
    return ready, notes


def explain(error: discord.HTTPException, files: Sequence[discord.File]) -> str:
    """Why the files were refused, if they may have been what was."""
    names = ", ".join(_name(file.filename) for file in files)
    if error.status == 413 or error.code == Code.REQUEST_TOO_LARGE:
        return f"Too large to attach: {names}."
    return (
        f"To attach {names}, I need the **Attach Files** permission."
        if error.code == Code.NO_PERMISSION
        else ""
    )


def with_notes(text: str, notes: Sequence[str]) -> tuple[str, str]:
    """The message, and a second one if the notes do not fit into the first."""
    footer = "".join(_NOTE + note for note in notes)
    if len(text + footer) <= LONGEST_MESSAGE:
        return (text + footer).lstrip("\n"), ""
    return text, footer.strip()[:LONGEST_MESSAGE]


def without_notes(posted: str) -> str:
    return f"\n{posted}".partition(_NOTE)[0]


def _name(name: str) -> str:
    return inline_code(shorten(name, 60))
