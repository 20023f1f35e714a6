"""Lets one of several sub-agents fill Anthropic's cache before the others ask.

What a request writes there can be read only once its response has begun. Siblings that set out together
would each pay to write all that they share.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from bot.models.catalogue import Model
from bot.models.history import ends_with_task
from bot.models.interface import Request

LEAST_SHARED_BYTES = 16_000  # about 4,000 tokens: less saves little, and some models cannot cache it
MOST_SECONDS = 10


class Warming:
    def __init__(self) -> None:
        self._leaders: dict[tuple[str, str], asyncio.Event] = {}

    @asynccontextmanager
    async def turn(
        self, model: Model, request: Request, size: int, begun: asyncio.Event
    ) -> AsyncIterator[None]:
        """Send inside this. `size` is the body's, and `begun` is set when its response begins."""
        key = (model.ref, request.cache_key)
        if _is_worth_waiting(model, request, size):
            leader = self._leaders.setdefault(key, begun)
            if leader is not begun:
                with suppress(TimeoutError):
                    async with asyncio.timeout(MOST_SECONDS):
                        await leader.wait()
        try:
            yield
        finally:
            if self._leaders.get(key) is begun:
                self._leaders.pop(key).set()  # also if it failed, or was killed


def _is_worth_waiting(model: Model, request: Request, size: int) -> bool:
    return (
        model.api == "anthropic-messages"
        and ends_with_task(request.entries)
        and size - len(request.entries[-1].text.encode()) >= LEAST_SHARED_BYTES
    )
