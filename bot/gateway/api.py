"""The loopback API. All but `/healthz` needs the token in the state folder's private file."""

import hmac
import os
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from loguru import logger

from bot.channels.discord.client import Client
from bot.channels.terminal import Terminals
from bot.config.config import Config
from bot.gateway.address import HOST, Address, published
from bot.gateway.chat_routes import chat_routes
from bot.gateway.health import EventMetrics, health_routes
from bot.gateway.turn_routes import turn_routes
from bot.runtime.services import Services
from bot.runtime.turn_desk import TurnDesk

LARGEST_BODY = 32 * 1024 * 1024  # a message of 4 MiB, with every character escaped


def routes_to(
    services: Services,
    desk: TurnDesk,
    terminals: Terminals,
    clients: Mapping[str, Client],
    event_metrics: EventMetrics,
) -> list[web.RouteDef]:
    return [*turn_routes(desk), *chat_routes(terminals), *health_routes(services, clients, event_metrics)]


@asynccontextmanager
async def serving(config: Config, routes: list[web.RouteDef]) -> AsyncIterator[None]:
    """Serve the routes, and publish the port and a new token in the state folder."""
    token = secrets.token_urlsafe(32)
    app = web.Application(client_max_size=LARGEST_BODY, middlewares=[_needing(token)])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    with _bind(config.gateway.port) as listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            with published(config.state_dir, Address(listener.getsockname()[1], token, os.getpid())):
                yield
        finally:
            await runner.cleanup()


def _bind(port: int) -> socket.socket:
    """Listen on the port or, if it is taken, on any free one."""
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


def _needing(token: str) -> Middleware:
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path != "/healthz" and not hmac.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="This needs the bearer token in the state folder's gateway.json.")
        return await handler(request)

    return check
