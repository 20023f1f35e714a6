"""Files on their way out. One that cannot go is named, and the text still arrives."""

import asyncio
import io
from collections.abc import Sequence

import discord

from bot.channels.discord import refusals
from bot.channels.discord.refusals import Code
from bot.core.channel import File, MessageRefused
from bot.core.markdown import inline_code, shorten
from bot.core.media import LARGEST_UPLOAD
from bot.sessions import folders

LONGEST_MESSAGE = 2000
MAX_NAME_LENGTH = 200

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
            ready.append(discord.File(io.BytesIO(data), upload_name(file.name)))
            room -= len(data)
    return ready, notes


def upload_name(name: str) -> str:
    """Returns the name without what an HTTP header cannot hold. A long one keeps its end, for the type."""
    plain = "".join(it if it.isprintable() and it not in '"\\/' else "_" for it in name)
    return plain.strip()[-MAX_NAME_LENGTH:] or "file"


def explain(error: BaseException, files: Sequence[discord.File]) -> str:
    """Returns why the files failed, if they may have been what did."""
    if not files:
        return ""
    names = ", ".join(_name(file.filename) for file in files)
    if not isinstance(error, discord.HTTPException) or refusals.may_pass(error):
        return f"The upload of {names} failed."
    if error.status == 413 or error.code in (Code.REQUEST_TOO_LARGE, Code.FILE_TOO_LARGE):
        return f"Too large to attach: {names}."
    if error.code == Code.NO_PERMISSION:
        return f"To attach {names}, I need the **Attach Files** permission."
    if not isinstance(refusal := refusals.classify(error, "attach_files"), MessageRefused):
        return ""
    if refusals.is_blocked_text(error):  # a name may be what was blocked
        names = "the file" if len(files) == 1 else "the files"
    return f"I could not attach {names}. {refusal}"


def with_notes(text: str, notes: Sequence[str]) -> tuple[str, str]:
    """The message, and a second one if the notes do not fit into the first."""
    footer = "".join(_NOTE + note for note in notes)
    if len(text + footer) <= LONGEST_MESSAGE:
        return (text + footer).lstrip("\n"), ""
    return text, footer.strip()[:LONGEST_MESSAGE]


def split_notes(posted: str) -> tuple[str, list[str]]:
    """Returns the text and the notes that `with_notes` has joined."""
    text, *notes = f"\n{posted}".split(_NOTE)
    return text, notes


def _name(name: str) -> str:
    return inline_code(shorten(upload_name(name), 60))
