"""For pipes and files: each line is a message, and replies are printed as they are."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from bot.cli.chat import conversation as client
from bot.cli.chat.conversation import LEAVING, Conversation, Note, View
from bot.cli.chat.markup import as_plain_text, file_line
from bot.core.background import first_of
from bot.core.encodings import is_misread, not_utf8
from bot.core.errors import UserError, WrongUsage
from bot.core.sizes import LARGEST_MESSAGE, check_size


async def read_lines(conversation: Conversation, descriptor: int) -> None:
    try:
        await first_of(conversation.follow(_show), _enter_each(conversation, descriptor))
    finally:
        with suppress(UserError):
            await conversation.confirm()


async def _enter_each(conversation: Conversation, descriptor: int) -> None:
    async for line in _lines(descriptor):
        if line.strip() in LEAVING:
            break
        if line.strip():
            await _show(await conversation.enter(line))
            # Or the next line would steer this reply instead of getting its own.
            await _wait_while(conversation, lambda view: view.activity)
    while (await _wait_while(conversation, lambda view: view.activity or view.own_tasks)).questions:
        await conversation.deny_all()  # no line is left that could answer


async def _wait_while(conversation: Conversation, is_at_work: Callable[[View], object]) -> View:
    while True:
        view = await conversation.catch_up(_show, patience=client.RESTART_SECONDS)
        if view.questions or not is_at_work(view):
            return view
        await asyncio.sleep(client.BUSY_PAUSE)


async def _show(note: Note) -> None:
    for line in filter(None, [as_plain_text(note.text), *map(file_line, note.files)]):
        print(line, flush=True)


async def _lines(descriptor: int) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()
    wanted = threading.Semaphore(0)  # a pipe that is quicker than the model must wait
    own = os.dup(descriptor)  # the thread may outlive its caller

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            try:
                with os.fdopen(own, encoding="utf-8-sig", errors="surrogateescape") as source:
                    while line := source.readline(LARGEST_MESSAGE + 1):
                        loop.call_soon_threadsafe(lines.put_nowait, line)
                        wanted.acquire()
            finally:
                loop.call_soon_threadsafe(lines.put_nowait, "")

    # A daemon, since a read cannot be cancelled and must not keep the process from ending.
    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        if is_misread(line):
            raise WrongUsage(not_utf8("The input"))
        check_size(line := line.rstrip("\n"), "A line")
        wanted.release()
        yield line
