"""Shorthands for tests of `discord_read`."""

import json
import re
from pathlib import Path

from bot.channels.discord.history_access import NOT_READABLE
from tests.harness import call, say, together
from tests.harness.acting import ask
from tests.harness.discord.entities import snowflake
from tests.harness.discord.messages import Message

HOUR, DAY = 3600, 86_400
REFUSED = json.dumps({"status": "forbidden", "error": NOT_READABLE}, separators=(",", ":"))


async def read_all(scene, *arguments, channel=None, by=None):
    """Has the agent make these calls in one step, and returns their results."""
    calls = together(*(call("discord_read", it) for it in arguments))
    return (await ask(scene, calls, say("NO_REPLY"), channel=channel, by=by)).tool_results


async def read(scene, channel=None, by=None, **arguments):
    return (await read_all(scene, arguments, channel=channel, by=by))[0]


def fill(channel, author, texts, *, age=HOUR, step=1.0):
    """Puts messages into a history without announcing them. The first is `age` seconds old."""
    made = [Message(channel, author, text, id=snowflake(age - n * step)) for n, text in enumerate(texts)]
    channel.messages |= {it.id: it for it in made}
    return made


def restricted(discord, name, *admitted):
    channel = discord.add_text_channel(name, private=True)
    discord.update_channel(
        channel, overwrites=channel.overwrites | {it: {"view_channel": True} for it in admitted}
    )
    return channel


def link_to(message):
    channel = message.channel
    return f"https://discord.com/channels/{channel.guild_id or '@me'}/{channel.id}/{message.id}"


def files_in(result):
    return [Path(it) for it in re.findall(r"^(/.*\.txt) \(", result, re.MULTILINE)]


def cursor_in(result):
    return found[1] if (found := re.search(r'before="(\d+)"', result)) else None
