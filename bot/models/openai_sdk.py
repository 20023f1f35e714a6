"""Requests through the `openai` SDK. Importing this module is slow."""

from typing import Any

import httpx2
import openai
from openai.providers import bedrock, vertex

from bot.models.adapters import Endpoint
from bot.models.clouds import aws_credentials
from bot.models.connection import TIMEOUT, Connection, Headers, pool_options, unwanted_headers
from bot.models.failures import reported

_UNUSED_KEY = "unused"  # keeps the SDK from looking for one; each request brings its own


class SdkConnection(Connection):
    """Sends OpenAI's two formats, to any server or cloud."""

    network_errors = (*Connection.network_errors, openai.APIError)

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = self._make_client(
            max_retries=0,
            timeout=TIMEOUT,
            http_client=openai.DefaultAioHttpClient(**pool_options(endpoint.base_url)),
        )
        self._omitted = dict.fromkeys(unwanted_headers(self._client.default_headers), openai.omit)

    def _make_client(self, **options: Any) -> openai.AsyncOpenAI:
        base_url, cloud, key = self._endpoint.base_url, self._endpoint.cloud, self._endpoint.key
        if cloud is None:
            return openai.AsyncOpenAI(api_key=_UNUSED_KEY, base_url=base_url, **options)
        if cloud.name == "azure":
            return openai.AsyncAzureOpenAI(
                api_key=_UNUSED_KEY, base_url=base_url, api_version="v1", **options
            )
        if cloud.name == "vertex":
            provider = vertex(base_url=base_url, token_provider=self._access_token)
        else:
            aws = aws_credentials(cloud, key)
            provider = bedrock(
                endpoint="runtime" if cloud.name == "bedrock" else "mantle",
                region=cloud.region,
                base_url=base_url,
                api_key=key,
                access_key_id=aws.access_key,
                secret_access_key=aws.secret_key,
                session_token=aws.session_token,
                profile=aws.profile,
            )
        return openai.AsyncOpenAI(provider=provider, **options)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        sent: dict[str, str | openai.Omit] = {**self._omitted, **headers}
        options: openai.RequestOptions = {"headers": sent}
        if isinstance(self._client, openai.AsyncAzureOpenAI):
            options["params"] = {"api-version": openai.omit}  # the v1 API takes none
        elif self._endpoint.cloud:
            sent["Authorization"] = openai.omit  # the SDK's provider sets it, and refuses ours
        try:
            if content is None:
                return await self._client.get(path, options=options, cast_to=httpx2.Response, stream=True)
            return await self._client.post(
                path, content=content, options=options, cast_to=httpx2.Response, stream=True
            )
        except openai.APIStatusError as error:
            raise reported(error.body, error.status_code, error.response.headers) from None
