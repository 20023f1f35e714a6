"""Gets the text of downloads, a few at a time, each in a process of its own."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path

from bot.core.errors import UserError
from bot.tools.web.download import Download

AT_ONCE = 4

_CONVERTER = (sys.executable, "-P", str(Path(__file__).with_name("converter.py")))


class Pages:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def text_of(self, page: Download, *, plain: bool, most: int) -> str:
        arguments = (page.content_type, str(page.url), "plain" if plain else "markdown", str(most))
        async with self._slots:
            process = await asyncio.create_subprocess_exec(
                *_CONVERTER, *arguments, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
            )
            try:
                text, _ = await process.communicate(page.body)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            raise UserError("That page is too complex or malformed to be turned into text.")
        if text == b"\0":
            raise UserError("That is a binary file, and only text can be fetched.")
        return text.decode()

    async def close(self) -> None:
        """Each process ends with its call."""
