"""The MCP servers of one process, each started when a run first may use it."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from loguru import logger

from bot.config.config import Config
from bot.config.schema.mcp import McpServer, prefix_of
from bot.core.background import Background
from bot.core.errors import UserError
from bot.core.policy import Stage, removed_by
from bot.subagents.caller import Caller
from bot.tools.mcp.tool import McpTool, SessionExpired, absent
from bot.tools.tool import Output, Tool
from storage import backoff

if TYPE_CHECKING:
    from bot.tools.mcp.connection import Connection

FIRST_WAIT_SECONDS = 10
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 5, 300

_NOT_STARTED = "it starts when a run first may use it"


class Server:
    """Its tools outlast a connection, so that prompts stay cached and a call can start it again."""

    def __init__(self, config: Config, name: str, background: Background) -> None:
        self.settings = config.mcp.servers[name]
        self.tools: dict[str, McpTool] = {}
        self.problem: str | None = "it is still starting"  # None while it is connected
        self._config, self._name, self._background = config, name, background
        self._keeper: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._settled = asyncio.Event()  # the latest start has succeeded or failed
        self._waited_for_until = time.monotonic() + FIRST_WAIT_SECONDS
        self._paused_until = 0.0
        self._next_pause = 0.0

    def start(self) -> None:
        if (not self._keeper or self._keeper.done()) and time.monotonic() >= self._paused_until:
            settled = self._settled = asyncio.Event()  # the last keeper may have yet to set its own
            self._keeper = self._background.start(self._keep())
            self._keeper.add_done_callback(lambda _: settled.set())

    def stop(self) -> None:
        self._paused_until = float("inf")
        if self._keeper:
            self._keeper.cancel()

    async def settled(self) -> None:
        await self._settled.wait()

    async def wait_if_new(self) -> None:
        """Only its first start holds up runs, and all of them together only so long."""
        if (left := self._waited_for_until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.settled(), left)

    async def _call(self, tool: str, caller: Caller, arguments: dict[str, Any]) -> Output:
        with suppress(SessionExpired):  # the server has refused the call unread, so it can be sent again
            return await (await self._connected()).call(tool, caller.config, arguments)
        return await (await self._connected()).call(tool, caller.config, arguments)

    async def _connected(self) -> "Connection":
        if self._keeper and self._connection and self._connection.is_lost:
            await asyncio.wait([self._keeper])
        self.start()
        await self.settled()
        if not self._connection:
            raise UserError(f"The MCP server {self._name} is down, so the call was not made: {self.problem}")
        return self._connection

    async def _keep(self) -> None:
        await asyncio.to_thread(import_module, "bot.tools.mcp.connection")
        from bot.tools.mcp.connection import Connection

        connection = Connection(self._config, self._name, self._call)

        def on_tools(tools: dict[str, McpTool]) -> None:
            self.tools, self._connection, self.problem = tools, connection, None
            self._waited_for_until = self._next_pause = 0
            self._settled.set()

        try:
            await connection.serve(on_tools)
        except Exception as error:
            self.problem = connection.explain(error)
            logger.warning("The MCP server {} is down: {}", self._name, self.problem)
            # One that had been working is started again at once, unless it hung.
            if not self._connection or isinstance(error, TimeoutError):
                self._next_pause = backoff.next_delay(
                    self._next_pause, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS
                )
            self._paused_until = max(self._paused_until, time.monotonic() + self._next_pause)
        finally:
            self._connection, self._waited_for_until = None, 0
            self.problem = self.problem or "its settings have changed"


class Servers:
    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}
        self._background = Background()

    def tools(self, config: Config) -> dict[str, Tool]:
        """In a fixed order. For a server that is not connected, `<server>__*` says why."""
        tools: dict[str, Tool] = {}
        for name, settings in config.mcp.enabled_servers.items():
            server = self._current(name, settings)
            tools |= server.tools if server else {}
            if problem := server.problem if server else _NOT_STARTED:
                tools[_all_of(name)] = absent(_all_of(name), problem)
        return tools

    async def start_allowed(self, config: Config, rules: Sequence[Stage]) -> None:
        names = [name for name in config.mcp.enabled_servers if not removed_by(_all_of(name), rules)]
        for server in [self.started(config, name) for name in names]:
            await server.wait_if_new()

    def started(self, config: Config, name: str) -> Server:
        self.reconfigure(config)
        if name not in self._servers:
            self._servers[name] = Server(config, name, self._background)
        self._servers[name].start()
        return self._servers[name]

    def reconfigure(self, config: Config) -> None:
        for name in list(self._servers):
            if not self._current(name, config.mcp.servers.get(name)):
                self._servers.pop(name).stop()

    async def close(self) -> None:
        await self._background.close()

    def _current(self, name: str, settings: McpServer | None) -> Server | None:
        server = self._servers.get(name)
        return server if server and server.settings == settings else None


def _all_of(server: str) -> str:
    return f"{prefix_of(server)}*"
