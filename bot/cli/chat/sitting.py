"""One sitting: chooses the transport and the display, and keeps them until the person leaves."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from bot.cli.chat.conversation import Conversation
from bot.cli.chat.link import linked
from bot.cli.chat.plain import read_lines
from bot.config.locations import state_folder
from bot.core.background import first_of
from bot.core.errors import Interrupted


async def sit(
    config_file: Path | None = None, agent: str | None = None, session_key: str | None = None
) -> None:
    state_dir = state_folder(os.environ)
    async with linked(state_dir, config_file) as link:
        conversation = await Conversation.open(link, agent, session_key)
        if sys.stdin.isatty() and sys.stdout.isatty():
            from bot.cli.chat.screen import Screen

            display = Screen(conversation, state_dir / "chat-history").run()
        else:
            display = read_lines(conversation, sys.stdin.fileno())
        await first_of(display, _until_signal(conversation))


async def _until_signal(conversation: Conversation) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, signals.put_nowait, each)
    number = await signals.get()
    if number == signal.SIGINT:
        await conversation.interrupt()
    raise Interrupted(number)
