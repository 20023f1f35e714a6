"""The two ways to the bot. A request is the fields of `bot.channels.terminal.Request`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from bot.cli.printing import plain
from bot.core.errors import UserError
from bot.gateway.address import look_up
from bot.gateway.client import Gone, Silent, call

Json = dict[str, Any]

SILENCE_SECONDS = 4


class Away(UserError):
    """The request may or may not have been carried out."""


class Link(NamedTuple):
    ask: Callable[[Json], Awaitable[Json]]
    is_embedded: bool


@asynccontextmanager
async def linked(state_dir: Path, config_file: Path | None) -> AsyncIterator[Link]:
    if look_up(state_dir):
        yield Link(lambda request: asyncio.to_thread(_ask_gateway, state_dir, request), is_embedded=False)
        return
    from bot.channels.terminal import Request, Terminals
    from bot.config.loading import load_config
    from bot.gateway.embedding import embedded
    from bot.gateway.logs import start_logging

    config = load_config(config_file)
    for warning in config.warnings:  # somebody who only chats never sees a gateway's log
        print(plain(warning), file=sys.stderr)
    start_logging("error", config.redact)
    async with embedded(config) as (services, _):
        terminals = Terminals(services)
        yield Link(lambda request: terminals.answer(Request(**request)), is_embedded=True)


def _ask_gateway(state_dir: Path, request: Json) -> Json:
    """Looks the address up each time, since a gateway that restarts has a new one."""
    with suppress(Gone, Silent):
        if address := look_up(state_dir):
            for answer in call(address, "/v1/chat", request, SILENCE_SECONDS):
                return answer
    raise Away("The gateway is not answering.")
