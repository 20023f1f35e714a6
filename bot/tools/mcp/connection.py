"""One connection to a server, from its start until it is lost. Importing this is slow."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import Any, NoReturn

import httpx2
from mcp import Client, InputRequiredRoundsExceededError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    PARSE_ERROR,
    CallToolResult,
    ToolListChangedNotification,
)
from mcp_types import Tool as Listed
from pydantic import ValidationError

from bot.config.config import Config
from bot.config.schema.mcp import prefix_of
from bot.core.background import Background
from bot.core.errors import OutcomeUnknown, UserError
from bot.core.markdown import shorten
from bot.core.quoting import defuse
from bot.tools.mcp import results
from bot.tools.mcp.describing import tools_from
from bot.tools.mcp.http import remote
from bot.tools.mcp.stdio import child_process
from bot.tools.mcp.tool import Call, McpTool, SessionExpired
from bot.tools.tool import Output

MOST_MESSAGE_BYTES = 8_000_000
MOST_LISTED, MOST_PAGES = 500, 100
RELIST_PAUSE_SECONDS, RELISTEN_PAUSE_SECONDS = 0.2, 5

_MAY_HAVE_RUN = "The call may or may not have taken effect."
_MAY_STILL_RUN = "It may still do so: check before you repeat it."
_TIMED_OUT = "it was stopped after a call timed out"
# The SDK also gives these codes to a proxy's 504, an unreadable answer and one that is too large.
_UNCERTAIN = (CONNECTION_CLOSED, INTERNAL_ERROR, PARSE_ERROR)


class Connection:
    def __init__(self, config: Config, name: str, call: Call) -> None:
        self._config, self._name, self._call = config, name, call
        self._settings = config.mcp.servers[name]
        self._client: Client
        self._why_lost = ""
        # Listing the tools again also shows whether the server still answers.
        self._in_doubt = asyncio.Event()
        self._calls: set[asyncio.Future[None]] = set()  # the end of each that is in flight
        self._closed = asyncio.Event()

    @property
    def is_lost(self) -> bool:
        return bool(self._why_lost)

    async def serve(self, on_tools: Callable[[dict[str, McpTool]], None]) -> NoReturn:
        async with asyncio.timeout(self._patience) as limit, AsyncExitStack() as stack:
            stack.callback(self._closed.set)
            self._client = await self._connect(stack)
            stack.push_async_callback((background := Background()).close)
            stack.callback(lambda: self._lose("the connection was closed"))
            background.start(self._subscribe())
            while not self.is_lost:
                self._in_doubt.clear()
                on_tools(await self._list())
                limit.reschedule(None)
                await self._in_doubt.wait()
                await asyncio.sleep(0 if self.is_lost else RELIST_PAUSE_SECONDS)
                limit.reschedule(asyncio.get_running_loop().time() + self._patience)
            if self._why_lost == _TIMED_OUT and self._calls:  # other people's calls may finish first
                limit.reschedule(None)
                await asyncio.wait(self._calls)
        raise ConnectionError(self._why_lost)

    async def call(self, tool: str, config: Config, arguments: dict[str, Any]) -> Output:
        """Cancelling it tells the server to stop."""
        seconds = self._settings.request_timeout_ms / 1000
        try:
            async with asyncio.timeout(seconds):
                result = await self._request(tool, arguments)
        except TimeoutError:
            raise await self._give_up(
                f"The server did not answer in {seconds:g} seconds.", _TIMED_OUT
            ) from None
        except SessionNotFoundError:
            self._lose("its session has expired")
            raise SessionExpired("The server keeps forgetting its session. The call was not made.") from None
        except ConnectionClosedError as error:
            why = self.explain(error)
            raise await self._give_up(f"No answer from the server ({why}).", why) from None
        except MCPError as error:
            failure = results.failure(error.message, config)
            if error.code in _UNCERTAIN:
                raise OutcomeUnknown(f"{failure}\n{_MAY_HAVE_RUN}") from None
            raise UserError(failure) from None
        except InputRequiredRoundsExceededError:
            raise OutcomeUnknown(f"The server kept putting its answer off. {_MAY_HAVE_RUN}") from None
        except ValidationError:
            raise OutcomeUnknown(f"The server's answer is not valid MCP. {_MAY_HAVE_RUN}") from None
        return await asyncio.to_thread(results.output_of, result, config)

    async def _request(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        self._calls.add(ended := asyncio.get_running_loop().create_future())
        try:
            return await self._client.call_tool(tool, arguments)
        finally:
            self._calls.remove(ended)
            ended.set_result(None)

    async def _give_up(self, problem: str, why: str) -> OutcomeUnknown:
        """Ends a program before its call is given up, since it may ignore a cancel, or read the call late."""
        if not self._settings.command:
            self._in_doubt.set()
            return OutcomeUnknown(f"{problem} {_MAY_HAVE_RUN} {_MAY_STILL_RUN}")
        self._lose(why)
        await self._closed.wait()
        return OutcomeUnknown(f"{problem} {_MAY_HAVE_RUN} The server has been stopped, and starts afresh.")

    def explain(self, error: BaseException) -> str:
        match error:
            case BaseExceptionGroup():
                return self.explain(error.exceptions[0])
            case ConnectionClosedError(__cause__=BaseException() as cause):
                return self.explain(cause)
            case TimeoutError() | httpx2.TimeoutException():
                why = f"it did not answer in {self._patience:g} seconds"
            case httpx2.HTTPStatusError():  # its text holds the URL
                why = f"it answered HTTP {error.response.status_code}"
            case ConnectionClosedError() if self._why_lost:
                why = self._why_lost
            case _:
                why = str(error) or type(error).__name__
        return defuse(shorten(self._config.redact(why[:4000]), 300))

    @property
    def _patience(self) -> float:
        return self._settings.connection_timeout_ms / 1000

    async def _connect(self, stack: AsyncExitStack) -> Client:
        if self._settings.command:
            child = child_process(self._config, self._name, MOST_MESSAGE_BYTES, self._lose)
            streams = await stack.enter_async_context(child)
        else:
            streams = await stack.enter_async_context(remote(self._settings, MOST_MESSAGE_BYTES))
        client = Client(
            nullcontext(streams),
            mode="legacy" if self._settings.uses_sse else "auto",
            message_handler=self._on_message,
            validate_tool_results=False,  # the model reads them, and a server's pattern could stall the loop
            cache=None,
        )
        return await stack.enter_async_context(client)

    async def _list(self) -> dict[str, McpTool]:
        listed: list[Listed] = []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            listed += (tool for tool in page.tools if self._settings.tool_filter.keeps(tool.name))
            if len(listed) > MOST_LISTED:
                raise UserError(f"it has more than {MOST_LISTED} tools; choose some with toolFilter")
            if not (cursor := page.next_cursor):
                prefix, redact = prefix_of(self._name), self._config.redact.known
                return await asyncio.to_thread(tools_from, listed, prefix, self._call, redact)
        raise UserError(f"its list of tools has more than {MOST_PAGES} pages")

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification | Exception):
            self._in_doubt.set()

    async def _subscribe(self) -> None:
        """Newer servers announce changes only to those who ask."""
        tools = self._client.server_capabilities.tools
        with suppress(ListenNotSupportedError, MCPError):
            while tools and tools.list_changed:
                with suppress(SubscriptionLost, ConnectionClosedError):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        async for _ in changes:
                            self._in_doubt.set()
                await asyncio.sleep(RELISTEN_PAUSE_SECONDS)
                self._in_doubt.set()

    def _lose(self, why: str) -> None:
        self._why_lost = self._why_lost or why
        self._in_doubt.set()
