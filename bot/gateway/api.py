"""The loopback API. All but `/healthz` needs the token in the state folder's private file."""

import hmac
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from loguru import logger

from bot.config.config import Config
from bot.gateway.address import HOST, Address, published

LARGEST_BODY = 32 * 1024 * 1024  # a message of 4 MiB, with every character escaped


@asynccontextmanager
async def serving_api(config: Config, routes: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    token = secrets.token_urlsafe(32)
    app = web.Application(client_max_size=LARGEST_BODY, middlewares=[_needing(token)])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, config.gateway.port).start()
        except OSError as error:
            await web.TCPSite(runner, HOST, 0).start()
            # Clients read the port from the file, so only a monitor needs to know.
            logger.warning(
                "Port {} cannot be used ({}), so the API is on port {}.",
                config.gateway.port,
                error.strerror,
                runner.addresses[0][1],
            )
        with published(config.state_dir, Address(runner.addresses[0][1], token)):
            yield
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
