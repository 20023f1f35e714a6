"""The loopback API. All but `/healthz` needs the token in the state folder's private file."""

import asyncio
import hmac
from collections.abc import Mapping
from socket import socket

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from bot.channels.discord.client import Client
from bot.channels.terminal import Terminals
from bot.gateway.chat_routes import chat_routes
from bot.gateway.health import health_routes
from bot.gateway.turn_routes import turn_routes
from bot.runtime.services import Services
from bot.runtime.turn_desk import TurnDesk

LARGEST_BODY = 32 * 1024 * 1024  # a message of 4 MiB, with every character escaped


def routes_to(
    services: Services, desk: TurnDesk, terminals: Terminals, clients: Mapping[str, Client]
) -> list[web.RouteDef]:
    return [*turn_routes(desk), *chat_routes(terminals), *health_routes(services, clients)]


async def serve(listener: socket, token: str, routes: list[web.RouteDef]) -> None:
    """Until it is cancelled."""
    app = web.Application(client_max_size=LARGEST_BODY, middlewares=[_needing(token)])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()


def _needing(token: str) -> Middleware:
    expected = f"Bearer {token}".encode()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path != "/healthz" and not hmac.compare_digest(given, expected):
            raise web.HTTPUnauthorized(text="This needs the bearer token in the state folder's gateway.json.")
        return await handler(request)

    return check
