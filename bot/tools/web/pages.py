"""Gets the text of downloads, a few at a time, each in a process of its own."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bot.converters.formats import document_format
from bot.converters.process import Converter
from bot.core.errors import UserError
from bot.tools.web.download import NOT_READABLE, Download

AT_ONCE = 4

_THREADS = ThreadPoolExecutor(AT_ONCE, "pages")


class Pages:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._spare: Converter | None = None  # starting takes longer than most pages do

    async def text_of(self, page: Download, *, plain: bool, most: int) -> str:
        kind = document_format(page.body)
        what = "The PDF" if kind == "pdf" else "The file" if kind else "The page"
        if kind and page.is_cut:
            raise UserError(f"{what} is too large. Only an admin can raise tools.web.fetch.maxResponseBytes.")
        async with self._slots:
            converter = self._take_spare() or Converter("pages")
            work = partial(
                converter.convert,
                what,
                page.body,
                content_type=page.content_type,
                url=str(page.url),
                plain=plain,
                most=most,
            )
            try:
                text = await asyncio.get_running_loop().run_in_executor(_THREADS, work)
            finally:
                converter.kill()
        self._spare = self._spare or Converter("pages")
        if text == b"\0":
            raise UserError(NOT_READABLE)
        return text.decode()

    async def close(self) -> None:
        if spare := self._take_spare():
            spare.close()

    def _take_spare(self) -> Converter | None:
        spare, self._spare = self._spare, None
        return spare if spare and spare.is_alive else None
