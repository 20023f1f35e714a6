"""A message's words, as a model should read them."""

import re
from typing import NamedTuple

import discord

from bot.core.exposure import Provenance
from bot.core.markdown import shorten
from bot.core.quoting import as_data

LONGEST_NAME, LONGEST_REMARK, LONGEST_QUOTE = 40, 500, 1000
NO_TEXT = "(no text)"

_MENTION = re.compile(r"<(@!?|@&|#)([0-9]{1,20})>")


class Remark(NamedTuple):
    """A message that is quoted beside the one being answered."""

    line: str
    author_id: int
    is_from_bot: bool
    is_forwarded: bool


def without_address(message: discord.Message, me: discord.abc.Snowflake | None) -> str:
    own_role = message.guild.self_role if message.guild else None
    own_ids = "|".join(str(own.id) for own in (me, own_role) if own)
    return re.sub(rf"^\s*(?:<@[!&]?(?:{own_ids})>[\s,:]*)+", "", message.content).strip()


def readable(text: str, message: discord.Message) -> str:
    """Mentions become names. A person keeps their id, which is all that a tool can reach them by."""

    def name(mention: re.Match[str]) -> str:
        kind, guild, wanted = mention[1], message.guild, int(mention[2])
        if kind == "#":
            channel = guild.get_channel_or_thread(wanted) if guild else None
            # The speaker may not be able to see it, and its name would be given away.
            is_open = channel and channel.permissions_for(channel.guild.default_role).view_channel
            is_secret = channel and channel.type == discord.ChannelType.private_thread
            return f"#{channel.name}" if channel and is_open and not is_secret else mention[0]
        if kind == "@&":
            role = guild.get_role(wanted) if guild else None
            return f"@{role.name}" if role else mention[0]
        user = discord.utils.get(message.mentions, id=wanted)
        return f"@{shorten(user.display_name, LONGEST_NAME)} (user:{wanted})" if user else mention[0]

    return _MENTION.sub(name, text)


def remark(message: discord.Message, limit: int = LONGEST_REMARK) -> Remark:
    """On one line that begins with its author's id, so that it cannot pose as somebody else's."""
    files = "".join(f" (file {file.filename})" for file in files_of(message))
    forwarded = "".join(f"(forwarded) {text}" for text in _forwarded(message))
    words = shorten(readable(message.content, message) + forwarded + files, limit)
    author = message.author
    line = f"user:{author.id} {shorten(author.display_name, LONGEST_NAME)}: {words}"
    return Remark(line, author.id, author.bot, bool(forwarded))


def files_of(message: discord.Message) -> list[discord.Attachment]:
    return [*message.attachments, *(file for it in message.message_snapshots for file in it.attachments)]


def _forwarded(message: discord.Message) -> list[str]:
    """Discord does not say who wrote it. What a bot wrote is often all in embeds."""
    return [
        "\n".join(filter(None, [it.content, *(text for e in it.embeds for text in (e.title, e.description))]))
        for it in message.message_snapshots
    ]


def replied_to(message: discord.Message) -> discord.Message | None:
    original = message.reference.resolved if message.reference else None
    return original if isinstance(original, discord.Message) else None


def context(message: discord.Message, remarks: list[Remark]) -> str:
    parts = ["Said here meanwhile:", as_data("\n".join(it.line for it in remarks))] if remarks else []
    if original := replied_to(message):
        parts += ["In reply to:", as_data(remark(original, LONGEST_QUOTE).line)]
    for text in filter(None, _forwarded(message)):
        parts += ["Forwarded:", as_data(text)]
    return "\n".join(parts)


def provenance(
    message: discord.Message, remarks: list[Remark], me: discord.abc.Snowflake | None
) -> Provenance:
    """Says whose words are in the message, its `context` and its files."""
    own_quote_at = None
    if (original := replied_to(message)) and me and original.author.id == me.id:
        own_quote_at = original.created_at.timestamp()
    elif original:
        remarks = [*remarks, remark(original, LONGEST_QUOTE)]
    quotes_others = any(it.author_id != message.author.id or it.is_forwarded for it in remarks)
    return Provenance(
        message.author.bot,
        bool(quotes_others or files_of(message) or message.message_snapshots),
        "\n".join([*(it.line for it in remarks if not it.is_from_bot), *_forwarded(message)]),
        own_quote_at,
    )
