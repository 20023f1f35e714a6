"""Requests through the `openai` SDK. Importing this module is slow.

Names come from the SDK's inner modules, since any from its top level would load all of it.
"""

import anyio
import httpx2
from openai._base_client import DefaultAioHttpClient
from openai._client import AsyncOpenAI
from openai._exceptions import APIError, APIStatusError
from openai._streaming import AsyncStream
from openai._types import RequestOptions, omit

from bot.models.connection import TIMEOUT, Connection, Headers, pool_options, unwanted_headers
from bot.models.failures import reported

_Stream = AsyncStream[object]


class SdkConnection(Connection):
    sdk_error = APIError

    def __init__(self, base_url: str) -> None:
        anyio.run(anyio.sleep, 0)  # loads what the first request would otherwise load on the event loop
        self._client = AsyncOpenAI(
            api_key="unused",  # keeps the SDK from looking for one; each request brings its own
            base_url=base_url,
            max_retries=0,
            timeout=TIMEOUT,
            http_client=DefaultAioHttpClient(**pool_options(base_url)),
        )
        self._omitted = dict.fromkeys(unwanted_headers(self._client.default_headers), omit)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        options: RequestOptions = {"headers": {**self._omitted, **headers}}
        try:
            if content is None:
                stream = await self._client.get(
                    path, options=options, cast_to=object, stream=True, stream_cls=_Stream
                )
            else:
                stream = await self._client.post(
                    path, content=content, options=options, cast_to=object, stream=True, stream_cls=_Stream
                )
        except APIStatusError as error:
            raise reported(error.body, error.status_code, error.response.headers) from None
        return stream.response
