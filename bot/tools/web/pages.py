"""Gets the text of downloads, a few at a time, each in a process of its own."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from pathlib import Path

from bot.core.errors import UserError
from bot.host.environment import clean_environment
from bot.tools.web.download import NOT_READABLE, Download

AT_ONCE = 4

_CONVERTER = (sys.executable, "-P", str(Path(__file__).with_name("converter.py")))


class Pages:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._spare: asyncio.Task[Process] | None = None  # starting takes longer than most pages do

    async def text_of(self, page: Download, *, plain: bool, most: int) -> str:
        is_pdf = page.body.startswith(b"%PDF-")
        if is_pdf and page.is_cut:
            raise UserError(
                "That PDF is too large. Only an admin can raise tools.web.fetch.maxResponseBytes."
            )
        order = json.dumps([is_pdf, page.content_type, str(page.url), plain, most]).encode()
        async with self._slots:
            process = await self._take_spare() or await _start()
            try:
                text, _ = await process.communicate(order + b"\n" + page.body)
            finally:
                await _end(process)
        self._spare = self._spare or asyncio.create_task(_start())
        if process.returncode:
            raise UserError("That is too complex, damaged or encrypted, so it has no text to read.")
        if text == b"\0":
            raise UserError(NOT_READABLE)
        return text.decode()

    async def close(self) -> None:
        if process := await self._take_spare():
            await _end(process)

    async def _take_spare(self) -> Process | None:
        spare, self._spare = self._spare, None
        process = await spare if spare else None
        return process if process and process.returncode is None else None


async def _start() -> Process:
    return await asyncio.create_subprocess_exec(
        *_CONVERTER, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=clean_environment(), start_new_session=True
    )


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
