"""JSON-RPC lines to and from a program. The SDK's own framing would buffer a line of any length."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson

from bot.host.duplex import Duplex

LONGEST_LINE = 16 * 1024**2
MOST_STRAY_LINES = 1000  # in a row; some agents print a banner or a log line
MOST_OPEN_REQUESTS = 256
MOST_OPEN_BYTES = 32 * 1024**2


class Wire:
    def __init__(self, duplex: Duplex, catch_up: Callable[[], Awaitable[None]]) -> None:
        self._duplex, self._catch_up = duplex, catch_up
        self.has_ended = False
        self.fault = ""  # why we stopped listening, if it was not the program that stopped
        # The id and size of each request whose answer is not yet out. The SDK keeps a task for each.
        self._open: list[tuple[object, int]] = []

    async def send(self, message: dict[str, Any]) -> None:
        if self._duplex.writer.is_closing():
            raise ConnectionError
        self._duplex.writer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
        await self._duplex.writer.drain()
        if "method" not in message:
            self._open.remove(next(it for it in self._open if it[0] == message["id"]))

    async def receive(self) -> dict[str, Any] | None:
        await self._catch_up()  # so a program that is quicker than the store waits, and nothing piles up
        try:
            message = await self._next_message()
        except ValueError:
            message, self.fault = None, "sent a message that is too long"
        self.has_ended = message is None
        return message

    async def close(self) -> None:
        self.has_ended = True

    async def _next_message(self) -> dict[str, Any] | None:
        for _ in range(MOST_STRAY_LINES):
            if not (line := await self._duplex.reader.readline()):
                return None
            with suppress(orjson.JSONDecodeError):
                if isinstance(message := orjson.loads(line), dict) and "jsonrpc" in message:
                    return message if self._has_room_for(message, len(line)) else None
        self.fault = "does not speak ACP"
        return None

    def _has_room_for(self, message: dict[str, Any], size: int) -> bool:
        if message.get("method") is not None and "id" in message:
            self._open.append((message["id"], size))
            if len(self._open) > MOST_OPEN_REQUESTS or sum(size for _, size in self._open) > MOST_OPEN_BYTES:
                self.fault = (
                    f"went past the limit of {MOST_OPEN_REQUESTS} waiting requests, "
                    f"or {MOST_OPEN_BYTES // 1024**2} MiB of them"
                )
        return not self.fault
