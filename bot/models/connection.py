"""A pool of connections to one address, and the life of a streamed request on it.

The SDK sends the request and maps errors. We give it bytes and read bytes, because its walk over the
parameters and its model for each event cost several times as much as all the rest. We also ask for the plain
response: a stream object of the SDK's that is never iterated would hold its request in a reference cycle.
"""

import asyncio
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import aiohttp
import httpx2

from bot.models import clouds
from bot.models.adapters import Endpoint
from bot.models.bounds import LARGEST_EVENT, Meter, cut_error, start_of
from bot.models.failures import Failure
from bot.models.interface import OnText
from bot.models.reader import Reader
from bot.models.silence import SilenceLimit
from bot.models.wire import EventSplitter, Json, from_json, to_json, well_formed

Headers = Mapping[str, str]

_CONNECT_SECONDS = 5
_SECONDS_FOR_USAGE = 2  # it follows the end of the text, and then the server should end the response
_HARMLESS_DEFAULTS = ("accept", "content-type", "user-agent", "anthropic-version")
_KEY_HEADERS = ("authorization", "api-key", "x-api-key")

TIMEOUT = httpx2.Timeout(None, connect=_CONNECT_SECONDS, pool=_CONNECT_SECONDS)  # `pool` covers DNS too


class Connection(ABC):
    """Making one takes a while, and is safe on another thread."""

    network_errors: tuple[type[Exception], ...] = (httpx2.HTTPError, aiohttp.ClientError, TimeoutError)

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        cloud = endpoint.cloud
        takes_tokens = cloud and cloud.name in ("azure", "vertex") and not endpoint.key
        self._tokens = clouds.Tokens(cloud) if cloud and takes_tokens else None

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _send(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        """A POST, or without content a GET. The body is left unread; an error status is a `Failure`."""

    async def stream(
        self, path: str, body: bytes, headers: Headers, reader: Reader, on_text: OnText, patience: float
    ) -> None:
        """Feeds `reader` up to its final event, or raises `Failure`."""
        try:
            async with self._exchange(patience) as silence:
                response = await self._send_signed(path, body, headers)
                try:
                    await _read_events(response, reader, on_text, silence)
                finally:
                    await response.aclose()
        except Failure as failure:
            if not (reader.ending and failure.kind in ("dropped", "silent")):
                raise

    async def fetch(self, headers: Headers, patience: float, url: str, body: Json | None) -> Any:
        """A plain JSON request, which is a POST if it has a body."""
        async with self._exchange(patience):
            response = await self._send_signed(url, to_json(body) if body else None, headers)
            try:
                return from_json(await start_of(response, LARGEST_EVENT))
            except (ValueError, RecursionError):
                raise Failure("not_a_stream") from None

    async def _send_signed(self, path: str, content: bytes | None, headers: Headers) -> httpx2.Response:
        """Sends with a cloud's credentials, unless the headers have a key. AWS's are the SDK's to add."""
        cloud = self._endpoint.cloud
        if cloud is None or has_key(headers):
            return await self._send(path, content, headers)
        try:
            if self._tokens:
                headers = {**headers, "Authorization": f"Bearer {await self._tokens.get()}"}
            return await self._send(path, content, headers)
        except Failure as failure:
            raise (clouds.no_credentials(cloud) if failure.kind == "wrong_key" else failure) from None
        except self.network_errors:
            raise
        except Exception as error:  # each library and each kind of credential has its own
            raise clouds.sign_in_failure(cloud, error) from None

    async def _access_token(self) -> str:
        return await self._tokens.get() if self._tokens else self._endpoint.key or ""

    @asynccontextmanager
    async def _exchange(self, patience: float) -> AsyncIterator[SilenceLimit]:
        try:
            async with asyncio.timeout(None) as timeout:
                with SilenceLimit(patience, timeout) as silence:
                    yield silence
        except self.network_errors as error:
            raise (Failure("silent") if timeout.expired() else _network_failure(error)) from None


def has_key(headers: Headers) -> bool:
    return any(name.lower() in _KEY_HEADERS for name in headers)


def pool_options(base_url: str) -> dict[str, Any]:
    secure = base_url.startswith("https:")
    return {
        "verify": _tls_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        "limits": httpx2.Limits(max_connections=0, keepalive_expiry=60),  # 0 is no limit; None would be 100
        "event_hooks": {"response": [cut_error]},
        "follow_redirects": False,  # the key must not follow
        "trust_env": not base_url.startswith("http://127.0.0.1:"),  # a proxy's loopback is not ours
    }


def unwanted_headers(defaults: Mapping[str, object]) -> list[str]:
    """The SDKs fill their default headers from the environment, which was not meant for this provider."""
    names = dict.fromkeys(map(str.lower, (*defaults, *_KEY_HEADERS)))
    return [name for name in names if name not in _HARMLESS_DEFAULTS]


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts what the connection to Discord trusts."""
    return ssl.create_default_context()


def _network_failure(error: BaseException | None) -> Failure:
    """The transport calls a lost connection a connect timeout, so only aiohttp's own error tells."""
    while error:
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return Failure("not_accepting")
        if isinstance(
            error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError | aiohttp.InvalidURL
        ):
            return Failure("unreachable")
        error = error.__cause__
    return Failure("dropped")


async def _read_events(
    response: httpx2.Response, reader: Reader, on_text: OnText, silence: SilenceLimit
) -> None:
    """Reads past the final event, as only a response that was read in full leaves its connection open."""
    splitter, meter = EventSplitter(), Meter(reader)
    shown = 0
    chunks = response.aiter_bytes()
    while True:
        try:  # Bedrock's events are decoded as they are read, so reading may fail in the same ways
            if (chunk := await anext(chunks, None)) is None:
                break
            reader.begun.set()
            if reader.ending is None:
                silence.heard()
            for data in (events := splitter.feed(chunk)):
                if data == b"[DONE]":
                    reader.done()
                else:
                    reader.read(from_json(data))
            text = "".join(reader.text[shown:])
            meter.count(chunk, has_event=bool(events), text=text)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise Failure("dropped") from None  # not the JSON that the format promises
        if text:
            shown = len(reader.text)
            on_text(well_formed(text))
        if reader.ending:
            silence.shorten(_SECONDS_FOR_USAGE)
    if reader.ending is None:
        is_page = response.headers.get("content-type", "").startswith(("text/html", "application/json"))
        raise Failure("not_a_stream" if is_page and not reader.text else "dropped")
