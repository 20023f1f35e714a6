"""Holds the API's port. Many gateways are never called, so the server is loaded for the first caller."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from loguru import logger

from bot.config.config import Config
from bot.core.background import Background
from bot.gateway.address import HOST, Address, published

Serve = Callable[[socket.socket, str], Awaitable[None]]

REFUSAL_SECONDS = 1  # for the caller to finish its request and hang up

_REFUSAL = (
    b"HTTP/1.0 503 Service Unavailable\r\nContent-Type: text/plain\r\n\r\n"
    b"Its API could not be loaded. Its log says why.\n"
)


@asynccontextmanager
async def listening(config: Config, load: Callable[[], Awaitable[Serve]]) -> AsyncIterator[None]:
    """Once somebody waits at the port, what `load` gives gets its socket and the token that callers show."""
    token = secrets.token_urlsafe(32)

    async def serve_once_called() -> None:
        serve = await _loaded_for_a_caller(listener, load)
        await serve(listener, token)

    with _bound(config.gateway.port) as listener:
        (server := Background()).start(serve_once_called())
        try:
            with published(config.state_dir, Address(listener.getsockname()[1], token, os.getpid())):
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


async def _loaded_for_a_caller(listener: socket.socket, load: Callable[[], Awaitable[Serve]]) -> Serve:
    """The port is kept through a failure: the cause may pass, and its next user would be sent the token."""
    while True:
        await _next_call(listener)
        try:
            return await load()
        except Exception as error:
            logger.error("The API could not be loaded, so a caller is refused: {!r}", error)
        await _refuse(listener)


async def _refuse(listener: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    listener.setblocking(False)
    try:
        caller, _ = listener.accept()
    except OSError:  # it has gone, or there are too many open files, which trying at once would not change
        await asyncio.sleep(REFUSAL_SECONDS)
        return
    with caller, suppress(OSError):
        caller.setblocking(False)
        async with asyncio.timeout(REFUSAL_SECONDS):
            await loop.sock_sendall(caller, _REFUSAL)
            caller.shutdown(socket.SHUT_WR)
            while await loop.sock_recv(caller, 65_536):  # closing on unread bytes would lose the answer
                pass


async def _next_call(listener: socket.socket) -> None:
    loop, called = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, called.set)
    try:
        await called.wait()
    finally:
        loop.remove_reader(listener)
