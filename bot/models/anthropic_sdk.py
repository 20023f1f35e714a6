"""Requests through the `anthropic` SDK. Importing this module is slow."""

from importlib import import_module
from typing import Any

import anthropic
import httpx2

from bot.models.adapters import Endpoint
from bot.models.clouds import aws_credentials, require_extra
from bot.models.connection import TIMEOUT, Connection, Headers, pool_options, unwanted_headers
from bot.models.failures import reported
from bot.models.wire import from_json

_UNUSED_KEY = "unused"  # keeps the SDK from looking for one; each request brings its own
_BEDROCK_VERSION = "bedrock-2023-05-31"  # Bedrock refuses the SDK's newer default for some models

# These move the model's id from the body into the path, so they need the body as data.
_Rewriting = anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
_Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrockMantle | _Rewriting


class SdkConnection(Connection):
    """Sends Anthropic's format, to any server or cloud."""

    network_errors = (*Connection.network_errors, anthropic.APIError)

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = self._make_client(
            base_url=endpoint.base_url,
            max_retries=0,
            open_telemetry=False,
            timeout=TIMEOUT,
            http_client=anthropic.DefaultAioHttpClient(**pool_options(endpoint.base_url)),
        )
        self._omitted = dict.fromkeys(unwanted_headers(self._client.default_headers), anthropic.omit)

    def _make_client(self, **options: Any) -> _Client:
        cloud, key = self._endpoint.cloud, self._endpoint.key
        if cloud is None:
            return anthropic.AsyncAnthropic(api_key=_UNUSED_KEY, **options)
        if cloud.name == "azure":
            return anthropic.AsyncAnthropicFoundry(api_key=_UNUSED_KEY, **options)
        if cloud.name == "vertex":
            return anthropic.AsyncAnthropicVertex(region=cloud.region, project_id=cloud.project, **options)
        aws = aws_credentials(cloud, key)
        options |= {
            "api_key": key,
            "aws_region": cloud.region,
            "aws_access_key": aws.access_key,
            "aws_secret_key": aws.secret_key,
            "aws_session_token": aws.session_token,
            "aws_profile": aws.profile,
        }
        if cloud.name == "bedrock-mantle":
            return anthropic.AsyncAnthropicBedrockMantle(**options)
        require_extra(cloud.name)  # even with a key, botocore decodes the stream
        for module in ("botocore.eventstream", "botocore.parsers", "botocore.model", "botocore.loaders"):
            import_module(module)  # or the first reply would, on the event loop
        self.network_errors += (import_module("botocore.eventstream").ParserError,)
        # A client with middleware turns Bedrock's binary stream into server-sent events.
        return anthropic.AsyncAnthropicBedrock(middleware=[_pass_on], **options)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        options: anthropic.RequestOptions = {"headers": {**self._omitted, **headers}}
        try:
            if content is None:
                return await self._client.get(path, options=options, cast_to=httpx2.Response, stream=True)
            body = from_json(content) if isinstance(self._client, _Rewriting) else None
            if body and isinstance(self._client, anthropic.AsyncAnthropicBedrock):
                body["anthropic_version"] = _BEDROCK_VERSION
            return await self._client.post(
                path,
                body=body,
                content=None if body else content,
                options=options,
                cast_to=httpx2.Response,
                stream=True,
            )
        except anthropic.APIStatusError as error:
            raise reported(error.body, error.status_code, error.response.headers) from None


async def _pass_on(request: anthropic.APIRequest, call_next: anthropic.AsyncCallNext) -> Any:
    return await call_next(request)
