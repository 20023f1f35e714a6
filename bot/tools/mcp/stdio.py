"""A server as a child process. The SDK's own transport would let it outlive a bot that is killed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from loguru import logger
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from bot.config.config import Config
from bot.config.locations import expand
from bot.core.background import Background
from bot.core.markdown import shorten
from bot.host.duplex import FAREWELL_SECONDS, Duplex, talking_to
from bot.host.environment import clean_environment

MOST_LOG_LINES_A_MINUTE = 200
_LONGEST_LOG_LINE = 8000


class _Log:
    """Whole lines only, since part of a secret would not be recognised."""

    def __init__(self, config: Config, name: str) -> None:
        self._redact, self._name = config.redact, name
        self._unfinished = self._last = b""
        self._minute = self._lines = 0

    def write(self, piece: bytes) -> None:
        *lines, rest = (self._unfinished + piece).split(b"\n")
        self._unfinished = rest[:_LONGEST_LOG_LINE]
        for line in filter(bytes.strip, lines):
            self._last = line
            self.note(line)

    def note(self, line: bytes) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._lines = minute, 0
        self._lines += 1
        if self._lines <= MOST_LOG_LINES_A_MINUTE:
            logger.debug("MCP server {}: {}", self._name, self._readable(line))

    @property
    def last_words(self) -> str:
        return self._readable(self._unfinished or self._last)

    def _readable(self, line: bytes) -> str:
        return shorten(self._redact(line[:_LONGEST_LOG_LINE].decode(errors="replace")), 300)


@asynccontextmanager
async def child_process(
    config: Config, name: str, most_bytes: int, on_lost: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    settings, log, environment = config.mcp.servers[name], _Log(config, name), clean_environment()
    environment |= {variable: value.get_secret_value() for variable, value in settings.env.items()}
    # Not the workspace, where an agent could leave code for the server to load.
    cwd = expand(settings.cwd or ".", environment, beside=config.path.parent)
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

    async def listen(child: Duplex) -> None:
        with arriving, suppress(anyio.BrokenResourceError):
            try:
                await _read(child.reader, arriving, log)
            except ValueError:
                on_lost(f"it sent a message of more than {most_bytes:,} bytes")
            else:
                on_lost(await _why_it_ended(child, log))

    argv, pumps = [str(settings.command), *settings.args], Background()
    with arriving, incoming, outgoing, leaving:
        async with talking_to(
            argv, cwd=cwd, environment=environment, stderr=log.write, most_line_bytes=most_bytes
        ) as child:
            pumps.start(listen(child))
            pumps.start(_write(leaving, child.writer))
            try:
                yield incoming, outgoing
            finally:
                await pumps.close()


async def _read(
    reader: asyncio.StreamReader, arriving: ObjectSendStream[SessionMessage | Exception], log: _Log
) -> None:
    while line := await reader.readline():
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            log.note(line)  # many servers print a greeting
            await asyncio.sleep(0)  # reading what is buffered gives nobody else a turn
        else:
            await arriving.send(SessionMessage(message))


async def _write(leaving: ObjectReceiveStream[SessionMessage], writer: asyncio.StreamWriter) -> None:
    async for each in leaving:
        if not writer.is_closing():  # the reader reports that
            writer.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            with suppress(ConnectionError):
                await writer.drain()


async def _why_it_ended(child: Duplex, log: _Log) -> str:
    try:
        ending = await asyncio.wait_for(child.process.wait(), FAREWELL_SECONDS)
    except TimeoutError:
        return "it closed its output"
    except (OSError, ValueError) as error:
        return f"it could not be started: {error}"
    how = f"it exited with code {ending}" if isinstance(ending, int) else "it was killed"
    return f"{how}: {log.last_words}" if log.last_words else how
