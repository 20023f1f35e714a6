"""Requests through the `openai` SDK. Importing this module is slow."""

import httpx2
import openai

from bot.models.connection import TIMEOUT, Connection, Headers, pool_options, unwanted_headers
from bot.models.failures import reported


class SdkConnection(Connection):
    sdk_error = openai.APIError

    def __init__(self, base_url: str) -> None:
        self._client = openai.AsyncOpenAI(
            api_key="unused",  # keeps the SDK from looking for one; each request brings its own
            base_url=base_url,
            max_retries=0,
            timeout=TIMEOUT,
            http_client=openai.DefaultAioHttpClient(**pool_options(base_url)),
        )
        self._omitted = dict.fromkeys(unwanted_headers(self._client.default_headers), openai.omit)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        options: openai.RequestOptions = {"headers": {**self._omitted, **headers}}
        try:
            if content is None:
                return await self._client.get(path, options=options, cast_to=httpx2.Response, stream=True)
            return await self._client.post(
                path, content=content, options=options, cast_to=httpx2.Response, stream=True
            )
        except openai.APIStatusError as error:
            raise reported(error.body, error.status_code, error.response.headers) from None
