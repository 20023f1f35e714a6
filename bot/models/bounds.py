"""How much a provider may send. Its own `max_tokens` is no help if it is the provider that is broken."""

import time
from contextlib import aclosing

import httpx2

from bot.models.failures import Failure
from bot.models.reader import Reader

LONGEST_REPLY = 2_000_000  # characters of text, and again of arguments: 128,000 tokens are a quarter of it
MOST_CALLS = 1000
LARGEST_EVENT = 8 * 1024**2  # the last one may repeat the whole reply
LARGEST_STREAM = 64 * 1024**2  # each token comes in about 300 bytes
LONGEST_STREAM_SECONDS = 4 * 3600  # a server that only says "still here" is never silent
LARGEST_ERROR = 64 * 1024


class Meter:
    """Raises `Failure` once one stream is past a limit."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._deadline = time.monotonic() + LONGEST_STREAM_SECONDS
        self._size = self._size_at_sum = self._since_event = self._characters = 0

    def count(self, chunk: bytes, *, has_event: bool, text: str) -> None:
        self._size += len(chunk)
        self._since_event = 0 if has_event else self._since_event + len(chunk)
        self._characters += len(text)
        if self._characters > LONGEST_REPLY:
            raise Failure("too_much", f"{LONGEST_REPLY:,} characters of text")
        if len(self._reader.calls) > MOST_CALLS:
            raise Failure("too_much", f"{MOST_CALLS:,} tool calls")
        if self._since_event > LARGEST_EVENT:
            raise Failure("too_much", f"{LARGEST_EVENT // 1024**2} MiB for one event")
        if self._size > LARGEST_STREAM:
            raise Failure("too_much", f"{LARGEST_STREAM // 1024**2} MiB for one reply")
        if time.monotonic() > self._deadline:
            raise Failure("too_much", f"{LONGEST_STREAM_SECONDS // 3600} hours for one reply")
        # Adding them up for every chunk would be quadratic.
        if self._size > LONGEST_REPLY and (self._reader.ending or self._size > 2 * self._size_at_sum):
            self._size_at_sum = self._size
            if sum(sum(map(len, call.arguments)) for call in self._reader.calls) > LONGEST_REPLY:
                raise Failure("too_much", f"{LONGEST_REPLY:,} characters of tool arguments")


async def start_of(response: httpx2.Response, most_bytes: int) -> bytes:
    body = bytearray()
    async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) >= most_bytes:
                break
    return bytes(body[:most_bytes])


async def cut_error(response: httpx2.Response) -> None:
    """The SDKs would read an error's body to its end, even if it has none."""
    if not response.is_success:
        whole = httpx2.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )
        response.stream = httpx2.ByteStream(await start_of(whole, LARGEST_ERROR))
        response.headers.pop("content-encoding", None)
