"""A command on a pseudo-terminal."""

import asyncio
import os
import pty
import re
import termios
from contextlib import asynccontextmanager

from tests.harness.waiting import PATIENCE, eventually

CTRL_C, CTRL_D = "\x03", "\x04"


class Pty:
    def __init__(self, descriptor):
        self.raw = b""
        self.process = None
        self._descriptor = descriptor

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self.raw.decode(errors="replace"))

    def read(self):
        self.raw += os.read(self._descriptor, 65536)

    def press(self, keys):
        os.write(self._descriptor, keys.encode())

    async def sees(self, text):
        await eventually(lambda: text in self.text, repr(text), report=lambda: self.text)

    async def exit_code(self):
        return await asyncio.wait_for(self.process.wait(), PATIENCE)


@asynccontextmanager
async def on_a_terminal(world, *arguments, size=(40, 100)):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    world.bot.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    screen, loop = Pty(ours), asyncio.get_running_loop()
    loop.add_reader(ours, screen.read)
    try:
        screen.process = await world.bot.spawn(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        yield screen
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
