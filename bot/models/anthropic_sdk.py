"""Requests through the `anthropic` SDK. Importing this module is slow.

Names come from the SDK's inner modules, since any from its top level would load all of it.
"""

from typing import NoReturn

import httpx2
from anthropic._base_client import DefaultAioHttpClient
from anthropic._client import AsyncAnthropic
from anthropic._exceptions import APIError
from anthropic._streaming import AsyncStream
from anthropic._types import RequestOptions, omit

from bot.models.connection import TIMEOUT, Connection, Headers, pool_options, unwanted_headers
from bot.models.failures import reported
from bot.models.wire import from_json

_Stream = AsyncStream[object]


class _Client(AsyncAnthropic):
    def _make_status_error_from_response(self, response: httpx2.Response) -> NoReturn:
        """The SDK's own would load hundreds of modules, on the event loop."""
        try:
            body = from_json(response.content)
        except ValueError:
            body = response.text.strip()
        raise reported(body, response.status_code, response.headers)


class SdkConnection(Connection):
    sdk_error = APIError

    def __init__(self, base_url: str) -> None:
        self._client = _Client(
            api_key="unused",  # keeps the SDK from looking for one; each request brings its own
            base_url=base_url,
            max_retries=0,
            open_telemetry=False,
            timeout=TIMEOUT,
            http_client=DefaultAioHttpClient(**pool_options(base_url)),
        )
        self._omitted = dict.fromkeys(unwanted_headers(self._client.default_headers), omit)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        options: RequestOptions = {"headers": {**self._omitted, **headers}}
        if content is None:
            stream = await self._client.get(
                path, options=options, cast_to=object, stream=True, stream_cls=_Stream
            )
        else:
            stream = await self._client.post(
                path, content=content, options=options, cast_to=object, stream=True, stream_cls=_Stream
            )
        return stream.response
