"""Requests through the `openai` SDK. Importing this module is slow."""

from collections.abc import Mapping
from typing import Any

import httpx2
import openai
from openai.providers import bedrock, vertex

from bot.models.adapters import Endpoint
from bot.models.bounds import LARGEST_EVENT, start_of
from bot.models.clouds import aws_credentials
from bot.models.connection import TIMEOUT, Connection, Headers, has_key, pool_options, unwanted_headers
from bot.models.failures import reported

_UNUSED_KEY = "unused"  # keeps the SDK from looking for one; each request brings its own
_AZURE_AUDIO_VERSION = "2025-03-01-preview"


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

    async def transcribe(
        self, model: str, file: tuple[str, bytes], fields: Mapping[str, Any], headers: Headers, seconds: float
    ) -> bytes:
        """Returns the body of the audio API's answer, or raises `Failure`. The SDK tries twice."""
        client, query = self._client.with_options(max_retries=1), None
        if isinstance(client, openai.AsyncAzureOpenAI):  # its v1 API does not find audio deployments
            client = client.with_options(base_url=self._endpoint.base_url.removesuffix("/v1"))
            query = {"api-version": _AZURE_AUDIO_VERSION}
        async with self._exchange(seconds):
            if self._tokens and not has_key(headers):
                headers = {**headers, "Authorization": f"Bearer {await self._tokens.get()}"}
            sent: dict[str, str | openai.Omit] = {**self._omitted, **headers}
            try:
                async with client.audio.transcriptions.with_streaming_response.create(
                    model=model, file=file, extra_headers=sent, extra_query=query, **fields
                ) as response:
                    return await start_of(response.http_response, LARGEST_EVENT)
            except openai.APIStatusError as error:
                raise reported(error.body, error.status_code, error.response.headers) from None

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
