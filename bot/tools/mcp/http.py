"""A server at a URL."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from bot.config.schema.mcp import McpServer
from bot.host.duplex import FAREWELL_SECONDS


@asynccontextmanager
async def remote(settings: McpServer, most_bytes: int) -> AsyncIterator[tuple[Any, Any]]:
    assert settings.url
    url = settings.url.get_secret_value()
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    client = await asyncio.to_thread(  # it loads certificates
        httpx2.AsyncClient,
        headers=headers | {"Accept-Encoding": "identity"},  # so that the size on the wire is the size
        timeout=httpx2.Timeout(settings.connection_timeout_ms / 1000, read=None),
        event_hooks={"request": [_hurry_farewell], "response": [partial(_check, most_bytes)]},
    )
    if settings.uses_sse:
        async with sse_client(
            url,
            httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
            max_sse_event_size=most_bytes,
        ) as streams:
            yield streams
    else:
        transport = streamable_http_client(
            url, http_client=client, max_sse_event_size=most_bytes, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams


async def _hurry_farewell(request: httpx2.Request) -> None:
    """The SDK ends a session with a DELETE, and would wait for ever on a server that has hung."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(FAREWELL_SECONDS).as_dict()


async def _check(most_bytes: int, response: httpx2.Response) -> None:
    """The SDK bounds only event streams, and does not tell a refused key from other errors."""
    if response.status_code in (401, 403):
        raise httpx2.RequestError(f"it answered HTTP {response.status_code}; check its headers")
    if response.headers.get("content-encoding", "identity") != "identity":
        raise httpx2.RequestError("it compressed its answer, though it was asked not to")
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, most_bytes)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, most_bytes: int) -> None:
        self._stream, self._most_bytes = stream, most_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            if (size := size + len(piece)) > self._most_bytes:
                raise httpx2.RequestError(f"it sent a message of more than {self._most_bytes:,} bytes")
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
