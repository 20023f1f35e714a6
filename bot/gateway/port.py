"""Holds the API's port. Many gateways are never called, so the server is loaded for the first caller."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.gateway.address import HOST, Address, published


@asynccontextmanager
async def listening(
    config: Config, serve: Callable[[socket.socket, str], Awaitable[None]]
) -> AsyncIterator[None]:
    """Once somebody waits at the port, `serve` gets its socket and the token that callers must show."""
    token = secrets.token_urlsafe(32)

    async def serve_once_called() -> None:
        await _first_call(listener)
        await serve(listener, token)

    with _bound(config.gateway.port) as listener:
        (server := Background()).start(serve_once_called())
        try:
            with published(config.state_dir, Address(listener.getsockname()[1], token)):
                yield
        finally:
            await server.close()


def _bound(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        listener = socket.create_server((HOST, 0))
        # Clients read the port from the file, so only a monitor needs to know.
        logger.warning(
            "Port {} cannot be used ({}), so the API is on port {}.",
            port,
            os.strerror(error.errno or 0),
            listener.getsockname()[1],
        )
        return listener


async def _first_call(listener: socket.socket) -> None:
    loop, called = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, called.set)
    try:
        await called.wait()
    finally:
        loop.remove_reader(listener)
