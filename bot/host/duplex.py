"""A program that the bot talks to over its stdin and stdout. Like any `Process`, it ends with the bot."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bot.host.processes import Limits, Process, Sink

FAREWELL_SECONDS = 0.5


class Duplex(NamedTuple):
    reader: asyncio.StreamReader  # ends when the program does
    writer: asyncio.StreamWriter
    process: Process  # its `ending` is 127 if there is no such program


@asynccontextmanager
async def talking_to(
    argv: Sequence[str], *, cwd: Path, environment: Mapping[str, str], stderr: Sink, most_line_bytes: int
) -> AsyncIterator[Duplex]:
    """On leaving, its input is closed, and what has not ended a moment later is killed.

    `stderr` is called on another thread. `reader.readline` raises ValueError for a line that is too long.
    """
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(most_line_bytes)
    ours, theirs = os.pipe()
    async with AsyncExitStack() as stack:
        output = stack.enter_context(os.fdopen(ours, "rb", buffering=0))
        process = Process(
            argv,
            cwd=cwd,
            environment=environment,
            limits=Limits(printed_bytes=math.inf),
            stdout=os.fdopen(theirs, "wb", buffering=0),
            stderr=stderr,
            takes_input=True,
        )
        stack.push_async_callback(process.close)
        stack.push_async_callback(_wait_briefly, process)
        assert process.stdin
        # The loop must own the end that it watches: the process closes its own whenever it ends.
        to_program = stack.enter_context(os.fdopen(os.dup(process.stdin.fileno()), "wb", buffering=0))
        process.end_input()
        # A transport lets go a turn after it is closed, and libuv aborts if its pipe is gone before then.
        stack.push_async_callback(asyncio.sleep, 0)
        reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), output)
        stack.callback(reading.close)
        writing, flow = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), to_program
        )
        stack.callback(lambda: None if writing.is_closing() else writing.abort())
        yield Duplex(reader, asyncio.StreamWriter(writing, flow, None, loop), process)


async def _wait_briefly(process: Process) -> None:
    with suppress(OSError):  # it could not be started, or the time is up
        await asyncio.wait_for(process.wait(), FAREWELL_SECONDS)
