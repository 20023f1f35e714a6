"""One GET, bounded in size, time and redirects."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

import aiohttp
from yarl import URL

from bot.config.config import Config
from bot.core.errors import Refused, UserError
from bot.tools.web.addresses import UNKNOWN_HOST, public_socket, unreachable
from bot.tools.web.permission import Limit, not_followed

NOT_READABLE = "That is a binary file. Only pages, text, PDFs, Office files and zips can be fetched."

_NOT_TEXT = ("image/", "audio/", "video/", "font/")


class Download(NamedTuple):
    url: URL  # after any redirects
    status: int
    content_type: str
    body: bytes
    is_cut: bool


def refuse_secrets(config: Config, outgoing: str) -> None:
    if any(config.redact.known(text) != text for text in (outgoing, unquote(outgoing))):
        raise Refused("That holds one of the bot's secrets, so it was not sent.")


async def download(
    url: URL,
    headers: Mapping[str, str],
    *,
    seconds: float,
    most_bytes: int,
    redirects: int,
    private: bool,
    limit: Limit | None = None,
) -> Download:
    """Each has a session of its own, so no cookie or connection passes from one request to another."""

    async def within_limit(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if limit and not limit.admits(request.url):  # an allowed site may redirect wherever it is told to
            raise not_followed(request.url)
        return await send(request)

    connector = aiohttp.TCPConnector(socket_factory=None if private else public_socket)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
            asyncio.timeout(seconds),
            session.get(
                url, headers=headers, max_redirects=redirects + 1, middlewares=[within_limit]
            ) as response,
        ):
            body = await _read(response, most_bytes + 1)
    except TimeoutError:
        raise UserError(f"The server had not finished answering after {seconds:g} s.") from None
    except aiohttp.TooManyRedirects:
        raise UserError(f"The server redirected more than {redirects} times.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise _explained(error) from None
    content_type = response.headers.get("Content-Type", "")
    return Download(response.url, response.status, content_type, body[:most_bytes], len(body) > most_bytes)


async def _read(response: aiohttp.ClientResponse, most: int) -> bytes:
    kind = response.content_type
    if kind.startswith(_NOT_TEXT) and not kind.endswith("+xml"):
        raise UserError(NOT_READABLE)
    body = bytearray()
    while len(body) < most and (piece := await response.content.read(min(most - len(body), 2**16))):
        body += piece
    return bytes(body)


def _explained(error: Exception) -> UserError:
    """In our own words, since aiohttp's quote the server, and an error is not fenced."""
    match error:
        case aiohttp.ClientSSLError():
            return UserError("No secure connection could be made: the site's certificate or TLS is faulty.")
        case aiohttp.ClientConnectorDNSError():
            return UserError(UNKNOWN_HOST)
        case aiohttp.ClientConnectorError():
            return unreachable(error.os_error, "tools.web.fetch.allowPrivateNetwork")
        case aiohttp.RedirectClientError():
            return UserError("The server redirected to something that is no valid http(s) URL.")
        case ValueError():
            return UserError("That is not a valid URL.")
    return UserError("The server's answer was broken off or malformed.")
